"""Writes the weightless ONNX graphs of the preset encoders: `python -m budwood.training.graphs`.

A graph takes uint8 pixels and one input for each weight, named as in timm's checkpoint. It gives
the pooled `early` and `late` taps, so that little is copied out of the runtime, and then the
seven maps that EAR's adaptors read. Binding makes a second copy without those.
"""

import functools
import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from budwood.encoders.presets import GRAPHS, PRESETS, EncoderSpec


@dataclass(frozen=True)
class TapPlan:
    """Which modules to read. A late tap, like the head, is a module and its pooling: mean, spread or token.

    With no late taps, they are what the network's own classifier reads, and a last 1 that keeps their length.
    """

    early: tuple[str, ...]
    late: tuple[tuple[str, str], ...]
    head: tuple[str, str]
    last_stage: tuple[str, ...]  # what fine-tuning trains
    stages: tuple[str, ...] = tuple(f"blocks.{number}" for number in range(6))
    grid: int | None = 4  # the side that the stages' maps are shrunk to

    @classmethod
    def of_classifier(cls, network: Any) -> "TapPlan":
        """For any timm network: up to three of its middle stages are the early taps."""
        names = [entry["module"] for entry in network.feature_info]
        middle = names[1:-1] or names[:1]
        early = tuple(middle[-3:] if len(middle) <= 4 else middle[len(middle) // 2 :][:1])
        stages = tuple(names[number * len(names) // 6] for number in range(6))
        return cls(early, (), (names[-1], "mean"), (), stages)


_EFFICIENTNET = TapPlan(
    ("blocks.1", "blocks.2", "blocks.3"),
    (("blocks.5.3.bn2", "mean"), ("bn2", "spread")),
    ("bn2", "mean"),
    ("blocks.5", "conv_head", "bn2"),
)
_MOBILENET_V3 = TapPlan(
    ("blocks.1", "blocks.2", "blocks.4"),
    (("blocks.5.0.bn2", "mean"), ("blocks.6", "spread")),
    ("blocks.6", "mean"),
    ("blocks.5", "blocks.6"),
)
PLANS = {
    "fast": _MOBILENET_V3,
    "fast-192": _MOBILENET_V3,
    "fastest": TapPlan(
        ("blocks.0", "blocks.1", "blocks.2"),
        (("blocks.3.0.dw_mid", "spread"), ("blocks.4", "spread")),
        ("blocks.4", "mean"),
        ("blocks.3", "blocks.4"),
        ("blocks.0", "blocks.1", "blocks.2.2", "blocks.2", "blocks.3.2", "blocks.3"),
    ),
    "accurate": TapPlan(
        ("blocks.5",),
        (("norm", "token"), ("norm", "spread")),
        ("norm", "token"),
        ("blocks.10", "blocks.11", "norm"),
        tuple(f"blocks.{number}" for number in range(1, 12, 2)),
    ),
    "efficientnetv2": _EFFICIENTNET,
    "efficientnetv2-s": _EFFICIENTNET,
}


def _moments(activation: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and mean square of each channel, over a map (n, c, h, w) or over patch tokens (n, 1 + t, c)."""
    if activation.ndim == 3:
        patches = activation[:, 1:]
        return patches.mean(1), (patches * patches).mean(1)
    pool = functional.adaptive_avg_pool2d  # stays in onnxruntime's blocked layout, unlike a reduction
    return pool(activation, 1).flatten(1), pool(activation * activation, 1).flatten(1)


def _pool(activation: Tensor, pooling: str) -> Tensor:
    if pooling == "token":
        return activation[:, 0]
    mean, square = _moments(activation)
    return mean if pooling == "mean" else (square - mean * mean).clamp(min=0).sqrt()


def shrink(maps: Tensor, grid: int | None) -> Tensor:
    """Average pooling of (n, c, h, h) to (n, c, grid, grid), in a form that ONNX has for any h."""
    side = int(maps.shape[-1])
    if grid is None or side <= grid:
        return maps
    if side % grid == 0:
        return functional.avg_pool2d(maps, side // grid)
    cells = [range(cell * side // grid, math.ceil((cell + 1) * side / grid)) for cell in range(grid)]
    shares = [[(place in cell) / len(cell) for cell in cells] for place in range(side)]
    columns = torch.tensor(shares, device=maps.device)
    return ((maps @ columns).transpose(2, 3) @ columns).transpose(2, 3)


def _as_map(activation: Tensor) -> Tensor:
    if activation.ndim == 4:
        return activation
    side = math.isqrt(int(activation.shape[1]) - 1)
    return activation[:, 1:].transpose(1, 2).reshape(-1, int(activation.shape[2]), side, side)


def _note(seen: dict[str, Tensor], name: str, _module: nn.Module, _inputs: object, output: Tensor) -> None:
    seen[name] = output


class Tapped(nn.Module):
    """A timm network, from uint8 pixels (n, size, size, 3) to its early and late taps, and its maps."""

    def __init__(self, network: Any, plan: TapPlan) -> None:
        super().__init__()
        self.network, self.plan = network, plan
        self.seen: dict[str, Tensor] = {}
        for name in {*plan.early, *plan.stages, *(name for name, _ in (*plan.late, plan.head))}:
            network.get_submodule(name).register_forward_hook(functools.partial(_note, self.seen, name))

    def normalised(self, pixels: Tensor) -> Tensor:
        mean, deviation = (
            torch.tensor(self.network.pretrained_cfg[key], device=pixels.device).view(1, 3, 1, 1)
            for key in ("mean", "std")
        )
        return (pixels.permute(0, 3, 1, 2).float() - 255 * mean) * (1 / (255 * deviation))

    def late(self, images: Tensor) -> Tensor:
        """Run the network on normalised images."""
        last = self.network.forward_features(images)
        if not self.plan.late:
            return functional.normalize(
                functional.pad(self.network.forward_head(last, pre_logits=True), (0, 1), value=1)
            )
        late = [functional.normalize(_pool(self.seen[name], pooling)) for name, pooling in self.plan.late]
        joined: Tensor = torch.cat(late, 1) * len(late) ** -0.5
        return joined

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        late, early = self.late(self.normalised(pixels)), []
        for name in self.plan.early:
            mean, square = _moments(self.seen[name])
            early += [mean / (square + 1e-4).sqrt(), (_pool(self.seen[name], "spread") + 1e-2).log()]
        maps = [shrink(_as_map(self.seen[name]), self.plan.grid) for name in self.plan.stages]
        head = _pool(self.seen[self.plan.head[0]], self.plan.head[1])
        return torch.cat(early, 1), late, *maps, head


def _resize_positions_in_graph(network: Any, size: int) -> None:
    """Make a vision transformer shrink its position table itself, so that the checkpoint binds as it is.

    timm's bicubic resampling is linear and separable, so it is one small matrix applied twice.
    """
    network.patch_embed.strict_img_size = False
    before, after = network.patch_embed.grid_size[0], size // network.patch_embed.patch_size[0]
    identity = torch.eye(before)[None, None]
    resample = functional.interpolate(identity, (after, before), mode="bicubic", antialias=True)[0, 0]

    def add_positions(patches: Tensor) -> Tensor:
        table = network.pos_embed
        matrix = resample.to(table.device)
        grid = matrix @ (matrix @ table[0, 1:].reshape(before, -1)).reshape(after, before, -1)
        token = network.cls_token + table[:, :1]
        tokens = token if int(patches.shape[0]) == 1 else token.expand(len(patches), -1, -1)  # a graph takes one image
        return torch.cat([tokens, patches + grid.reshape(1, after * after, -1)], 1)

    network._pos_embed = add_positions


def tapped_network(spec: EncoderSpec, plan: TapPlan) -> Tapped:
    """The encoder in torch, with random weights."""
    network = timm.create_model(spec.repository.removeprefix("timm/"), pretrained=False)
    if hasattr(network, "pos_embed"):
        _resize_positions_in_graph(network, spec.size)
    return Tapped(network, plan).eval()


def trace(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], *, weights: bool = True) -> bytes:
    """A module as ONNX, for inputs of exactly these shapes."""
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            export_params=weights,
            do_constant_folding=False,
            opset_version=18,
            dynamo=False,
        )
    return traced.getvalue()


def weightless_graph(spec: EncoderSpec, plan: TapPlan) -> bytes:
    """Trace the network for one image at a time, leaving its weights as inputs."""
    return trace_weightless(tapped_network(spec, plan), spec.size)


def trace_weightless(tapped: Tapped, size: int) -> bytes:
    """The network's own weights are overwritten."""
    for tensor in tapped.state_dict().values():  # the exporter would merge equal tensors
        if tensor.is_floating_point():
            tensor.uniform_(0.01, 0.02)
    pixels = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    outputs = ["early", "late", *(f"map{number}" for number in range(len(tapped.plan.stages) + 1))]
    graph = onnx.load_from_string(trace(tapped, {"pixels": pixels}, outputs, weights=False))
    for weight in graph.graph.input:
        weight.name = weight.name.removeprefix("network.")
    for node in graph.graph.node:
        node.input[:] = [name.removeprefix("network.") for name in node.input]
    serialised: bytes = graph.SerializeToString()
    return serialised


if __name__ == "__main__":
    for preset, tap_plan in PLANS.items():
        (GRAPHS / f"{preset}.onnx").write_bytes(weightless_graph(PRESETS[preset], tap_plan))
