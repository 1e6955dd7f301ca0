"""EAR's adaptors in torch: the networks, the focal loss (equation 5), training and export."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from budwood.core.taps import Floats, Indices
from budwood.experts.designs import Adaptor, Design
from budwood.experts.hypervectors import hadamard_codes
from budwood.training.graphs import shrink, trace

BATCH = 128
EPOCHS = 40
LEAST_STEPS = 200  # 40 epochs of a few dozen images would be only 40
RATE = 1e-3
FOCUS = 2
LEAST_SHARE = 0.05  # a bit that is the same in all classes would have weight 0, and never train


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from the processor's generator with this seed, and leave the caller's as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def batches(count: int, size: int, epochs: int, seed: int) -> Iterator[Tensor]:
    """Shuffled rows, in batches of nearly equal size."""
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        yield from torch.randperm(count, generator=generator).tensor_split(math.ceil(count / size))


class Inputs:
    """Labelled maps as tensors, with the mean of each channel and the spread of each tap."""

    def __init__(self, maps: Sequence[Floats], labels: Indices) -> None:
        self.maps = [torch.tensor(tap) for tap in maps]
        self.labels = torch.tensor(labels)
        self.means = [tap.mean((0, *range(2, tap.ndim)), keepdim=True) for tap in self.maps]
        self.spreads = [
            (tap - mean).square().mean().sqrt() + 1e-3 for tap, mean in zip(self.maps, self.means, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor) -> tuple[list[Tensor], Tensor]:
        return [tap[rows].to(device()) for tap in self.maps], self.labels[rows].to(device())


class AdaptorNetwork(nn.Module):
    """One tap to the logits of one code."""

    mean: Tensor
    spread: Tensor

    def __init__(self, design: Design, adaptor: Adaptor, inputs: Inputs) -> None:
        super().__init__()
        self.tap, self.grid = adaptor.tap, adaptor.grid
        self.register_buffer("mean", inputs.means[self.tap].clone())
        self.register_buffer("spread", inputs.spreads[self.tap].clone())
        channels, widths = map(itertools.pairwise, design.sizes(adaptor))
        self.convolutions = nn.Sequential(*(m for a, b in channels for m in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU())))
        self.dense = nn.Sequential(*(m for a, b in widths for m in (nn.Linear(a, b), nn.ReLU())))
        self.projection = nn.Linear(adaptor.width, design.bits)

    def features(self, tap: Tensor) -> Tensor:
        """What comes just before the projection, (n, width)."""
        values = self.convolutions((tap - self.mean) / self.spread)
        features: Tensor = self.dense(shrink(values, self.grid).flatten(1) if values.ndim == 4 else values)
        return features

    def forward(self, tap: Tensor) -> Tensor:
        logits: Tensor = self.projection(self.features(tap))
        return logits


class AdaptorSet(nn.Module):
    """A design with seeded, untrained weights: all taps to logits (n, adaptors, bits)."""

    codes: Tensor
    weights: Tensor

    def __init__(self, design: Design, inputs: Inputs, seed: int) -> None:
        super().__init__()
        self.design = design
        with seeded(seed):
            self.members = [AdaptorNetwork(design, adaptor, inputs) for adaptor in design.adaptors]
        self.networks = nn.ModuleList(self.members)
        codes = torch.tensor(hadamard_codes(len(design.adaptors), design.classes, seed)).transpose(0, 1).float()
        shares = torch.bincount(inputs.labels, minlength=design.classes) / len(inputs)
        ones = torch.tensordot(shares, codes, 1).clamp(LEAST_SHARE, 1 - LEAST_SHARE)
        self.register_buffer("codes", codes.contiguous())  # (classes, adaptors, bits)
        self.register_buffer("weights", torch.where(self.codes > 0, 1 - ones, ones))
        self.to(device())

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.stack([network(maps[network.tap]) for network in self.members], 1)

    def loss(self, maps: Sequence[Tensor], labels: Tensor) -> Tensor:
        return focal_loss(self(maps), self.codes[labels], self.weights[labels])

    def learn(self, inputs: Inputs, epochs: int | None, seed: int) -> None:
        if epochs is None:
            epochs = max(EPOCHS, math.ceil(LEAST_STEPS / math.ceil(len(inputs) / BATCH)))
        optimiser = torch.optim.Adam(self.parameters(), RATE, fused=True)
        for rows in batches(len(inputs), BATCH, epochs, seed):
            optimiser.zero_grad()
            torch.autograd.backward(self.loss(*inputs.batch(rows)))
            optimiser.step()

    def export(self) -> bytes:
        """An ONNX graph from one image's maps to the chance of each bit. It moves the networks to the processor."""
        inputs = {f"map{n.tap}": torch.zeros(1, *self.design.shapes[n.tap]) for n in self.members}
        return trace(_Chances(self.networks.cpu()), inputs, ["chances"])


class _Chances(nn.Module):
    def __init__(self, networks: nn.ModuleList) -> None:
        super().__init__()
        self.networks = networks

    def forward(self, *taps: Tensor) -> Tensor:
        return torch.stack([network(tap) for network, tap in zip(self.networks, taps, strict=True)], 1).sigmoid()


def focal_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """All are (n, adaptors, bits). The mean over images and bits, summed over adaptors."""
    right = logits * (2 * targets - 1)
    return -(weights * torch.sigmoid(-right) ** FOCUS * functional.logsigmoid(right)).mean((0, 2)).sum()
