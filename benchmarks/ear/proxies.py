"""The scores that the paper compares its spectral score with. Each rates a design; higher is better."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from budwood.core.taps import Floats, Indices
from budwood.experts.designs import Design
from budwood.experts.hypervectors import bundle, expected_hamming, majority_chance
from budwood.training.adaptors import AdaptorSet, Inputs, device, seeded
from budwood.training.search import scoring_batch

VALIDATED_EVERY = 5


class Proxies:
    """Scores on one lesson. They take the taps as the input, and sum over adaptors."""

    def __init__(self, maps: tuple[Floats, ...], labels: Indices, seed: int) -> None:
        self.seed, self.inputs = seed, Inputs(maps, labels)
        self.maps, self.labels = scoring_batch(self.inputs, seed)
        held = np.random.default_rng(seed).permutation(len(labels)) % VALIDATED_EVERY == 0
        self.training, self.validation = (Inputs([tap[rows] for tap in maps], labels[rows]) for rows in (~held, held))

    def named(self, name: str) -> Callable[[Design], float]:
        return getattr(self, name)

    def few_shot(self, design: Design) -> float:
        """Held-out accuracy after one epoch. Each class's bundled codes stand in for its prototype."""
        adaptors = AdaptorSet(design, self.training, self.seed)
        adaptors.learn(self.training, 1, self.seed)
        maps, labels = self.validation.batch(torch.arange(len(self.validation)))
        with torch.no_grad():
            chances = adaptors(maps).sigmoid().cpu().numpy()
        prototypes = np.packbits([bundle(codes) for codes in adaptors.codes.cpu().numpy()], axis=1)
        distances = expected_hamming(np.stack([majority_chance(row) for row in chances]), prototypes)
        return float(np.mean(distances.argmin(axis=1) == labels.cpu().numpy()))

    def grad_norm(self, design: Design) -> float:
        adaptors = AdaptorSet(design, self.inputs, self.seed)
        adaptors.loss(self.maps, self.labels).backward()
        return sum(weight.grad.norm().item() for weight in _weights(adaptors))

    def synflow(self, design: Design) -> float:
        """The log of the sum, over all paths, of the product of the weights' sizes."""
        adaptors = AdaptorSet(design, self.inputs, self.seed).double()
        for weight in adaptors.parameters():
            weight.data.abs_()
        for network in adaptors.members:
            network(network.mean + network.spread * self._shaped(design, network.tap, 1, torch.ones)).sum().backward()
        return float(np.log(sum((weight * weight.grad).abs().sum().item() for weight in _weights(adaptors))))

    def phi(self, design: Design) -> float:
        """With Gaussian weights and inputs, the log of the mean norm of the features' gradient."""
        adaptors, total = AdaptorSet(design, self.inputs, self.seed), 0.0
        with seeded(self.seed):
            for weight in _weights(adaptors):
                weight.data.copy_(torch.randn(weight.shape))
            for network in adaptors.members:
                noise = self._shaped(design, network.tap, len(self.labels), torch.randn).requires_grad_()
                features = network.features(network.mean + network.spread * noise)
                total += torch.autograd.grad(features.sum(), noise)[0].flatten(1).norm(dim=1).mean().log().item()
        return total

    def jacob_cov(self, design: Design) -> float:
        """Highest where the images' gradients are least correlated."""
        total = 0.0
        for network in AdaptorSet(design, self.inputs, self.seed).members:
            tap = self.maps[network.tap].clone().requires_grad_()
            gradients = torch.autograd.grad(network(tap).sum(), tap)[0].flatten(1).double()
            # An image without a gradient counts as a copy of every other, which ranks the design last.
            values = torch.linalg.eigvalsh(torch.corrcoef(gradients).nan_to_num(1)).clamp(min=0) + 1e-5
            total -= (values.log() + 1 / values).sum().item()
        return total

    @staticmethod
    def _shaped(design: Design, tap: int, count: int, fill: Callable[..., Tensor]) -> Tensor:
        return fill(count, *design.shapes[tap]).to(device())


PROXIES = ("few_shot", "grad_norm", "synflow", "phi", "jacob_cov")


def _weights(network: nn.Module) -> list[Tensor]:
    return [weight for weight in network.parameters() if weight.ndim > 1]
