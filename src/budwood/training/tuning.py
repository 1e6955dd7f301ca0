"""Fine-tuning an encoder on the first domain, after which it is frozen for good."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from budwood.core.errors import EncoderError
from budwood.core.settings import Ear
from budwood.core.taps import Floats, Indices
from budwood.encoders.binding import fill
from budwood.encoders.encoder import Encoder
from budwood.experts.designs import Design
from budwood.training.adaptors import BATCH, EPOCHS, RATE, AdaptorSet, Inputs, batches, device
from budwood.training.graphs import PLANS, Tapped, TapPlan, tapped_network

Pixels = Callable[[Indices], NDArray[np.uint8]]
"""The encoder's input for some of the examples, (n, size, size, 3)."""

Loss = Callable[[Sequence[Tensor], Tensor], Tensor]
"""Of a batch's maps and its rows."""


@dataclass(frozen=True, slots=True)
class Schedule:
    whole: bool  # every layer, batch-norm statistics included, or else only the last stage's weights
    epochs: int
    batch: int
    rate: float


SCHEDULES = {"last": Schedule(False, 3, 32, 2e-4), "all": Schedule(True, EPOCHS, BATCH, RATE)}


def pretrained(encoder: Encoder, plan: TapPlan | None = None) -> Tapped:
    """An encoder in torch, with its publisher's weights."""
    if not encoder.spec.preset:
        raise EncoderError(f"Encoder {encoder.spec.name!r} is not one of this budwood's, so it cannot be fine-tuned.")
    tapped = tapped_network(encoder.spec, plan or PLANS[encoder.spec.preset])
    tapped.network.load_state_dict(load_file(encoder.weights()))
    return tapped.to(device())


def tune(
    tapped: Tapped, pixels: Pixels, count: int, head: nn.Module, loss: Loss, schedule: Schedule, seed: int, **adam: Any
) -> None:
    """Train the encoder together with a head. `adam` overrides the optimiser's settings for the head."""
    tapped.train(schedule.whole).requires_grad_(schedule.whole)
    for name in tapped.plan.last_stage:
        tapped.network.get_submodule(name).requires_grad_(True)
    tuned = [weight for weight in tapped.parameters() if weight.requires_grad]
    groups = [{"params": tuned, "lr": schedule.rate}, {"params": list(head.parameters()), **adam}]
    optimiser = torch.optim.Adam(groups, RATE, fused=True)
    for rows in batches(count, schedule.batch, schedule.epochs, seed):
        optimiser.zero_grad()
        _, _, *maps = tapped(torch.tensor(pixels(rows.numpy()), device=device()))
        torch.autograd.backward(loss(maps, rows))
        optimiser.step()
    tapped.eval()


def tuned_encoder(encoder: Encoder, tapped: Tapped) -> Encoder:
    """An encoder whose graph holds the weights that differ from the publisher's."""
    original = load_file(encoder.weights())
    weights = {name: tensor.cpu() for name, tensor in tapped.network.state_dict().items()}
    changed = {name: tensor.numpy() for name, tensor in weights.items() if not tensor.equal(original[name])}
    return Encoder(encoder.spec, fill(encoder.graph, changed).SerializeToString(), encoder.weights())


def fine_tune(
    tapped: Tapped, pixels: Pixels, design: Design, maps: Sequence[Floats], labels: Indices, recipe: Ear
) -> None:
    """Tune through adaptors that were first trained on the frozen `maps`, so that no gradient is noise."""
    inputs, schedule = Inputs(maps, labels), SCHEDULES[recipe.fine_tune]
    schedule = dataclasses.replace(schedule, epochs=min(schedule.epochs, recipe.epochs or schedule.epochs))
    adaptors = AdaptorSet(design, inputs, recipe.seed)
    adaptors.learn(inputs, 1 if schedule.whole else recipe.epochs, recipe.seed)

    def loss(tuned_maps: Sequence[Tensor], rows: Tensor) -> Tensor:
        return adaptors.loss(tuned_maps, inputs.labels[rows].to(device()))

    tune(tapped, pixels, len(inputs), adaptors, loss, schedule, recipe.seed)
