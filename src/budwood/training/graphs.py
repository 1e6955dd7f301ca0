"""Writes the weightless ONNX graphs of the preset encoders: `python -m budwood.training.graphs`.

A graph takes uint8 pixels and one input for each weight, named as in timm's checkpoint. It gives
the pooled `early` and `late` taps, so that little is copied out of the runtime.
"""

import io
import warnings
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
    """Which modules to read. A late tap is a module and its pooling: mean, spread or token."""

    early: tuple[str, ...]
    late: tuple[tuple[str, str], ...]


PLANS = {
    "fast": TapPlan(("blocks.1", "blocks.2", "blocks.4"), (("blocks.5.0.bn2", "mean"), ("blocks.6", "spread"))),
    "accurate": TapPlan(("blocks.5",), (("norm", "token"), ("norm", "spread"))),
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


class Tapped(nn.Module):
    """A timm network, from uint8 pixels (n, size, size, 3) to its early and late taps."""

    def __init__(self, network: Any, plan: TapPlan) -> None:
        super().__init__()
        self.network, self.plan = network, plan
        self.seen: dict[str, Tensor] = {}
        for name in {*plan.early, *(name for name, _ in plan.late)}:
            network.get_submodule(name).register_forward_hook(
                lambda _module, _inputs, output, name=name: self.seen.update({name: output})
            )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        mean, deviation = (torch.tensor(self.network.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.network.forward_features((pixels.permute(0, 3, 1, 2).float() - 255 * mean) * (1 / (255 * deviation)))
        early = []
        for name in self.plan.early:
            mean, square = _moments(self.seen[name])
            early += [mean / (square + 1e-4).sqrt(), (_pool(self.seen[name], "spread") + 1e-2).log()]
        late = [functional.normalize(_pool(self.seen[name], pooling)) for name, pooling in self.plan.late]
        return torch.cat(early, 1), torch.cat(late, 1) * len(late) ** -0.5


def _resize_positions_in_graph(network: Any, size: int) -> None:
    """Make a vision transformer shrink its position table itself, so that the checkpoint binds as it is.

    timm's bicubic resampling is linear and separable, so it is one small matrix applied twice.
    """
    network.patch_embed.strict_img_size = False
    before, after = network.patch_embed.grid_size[0], size // network.patch_embed.patch_size[0]
    identity = torch.eye(before)[None, None]
    shrink = functional.interpolate(identity, (after, before), mode="bicubic", antialias=True)[0, 0]

    def add_positions(patches: Tensor) -> Tensor:
        table = network.pos_embed
        grid = shrink @ (shrink @ table[0, 1:].reshape(before, -1)).reshape(after, before, -1)
        return torch.cat([network.cls_token + table[:, :1], patches + grid.reshape(1, after * after, -1)], 1)

    network._pos_embed = add_positions


def weightless_graph(spec: EncoderSpec, plan: TapPlan) -> bytes:
    """Trace the network for one image at a time, leaving its weights as inputs."""
    network = timm.create_model(spec.repository.removeprefix("timm/"), pretrained=False)
    for tensor in network.state_dict().values():  # the exporter would merge equal tensors
        if tensor.is_floating_point():
            tensor.uniform_(0.01, 0.02)
    if hasattr(network, "pos_embed"):
        _resize_positions_in_graph(network, spec.size)
    traced = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Tapped(network, plan).eval(),
            (torch.zeros(1, spec.size, spec.size, 3, dtype=torch.uint8),),
            traced,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=["early", "late"],
            export_params=False,
            do_constant_folding=False,
            opset_version=18,
            dynamo=False,
        )
    graph = onnx.load_from_string(traced.getvalue())
    for weight in graph.graph.input:
        weight.name = weight.name.removeprefix("network.")
    for node in graph.graph.node:
        node.input[:] = [name.removeprefix("network.") for name in node.input]
    serialised: bytes = graph.SerializeToString()
    return serialised


if __name__ == "__main__":
    for preset, tap_plan in PLANS.items():
        (GRAPHS / f"{preset}.onnx").write_bytes(weightless_graph(PRESETS[preset], tap_plan))
