"""Tables 2 to 9: five ways of training on the first domain, and how well each tells it from another."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.data import Images
from benchmarks.ear import detectors
from benchmarks.ear.lessons import Tuning, lesson_of, share_right, size_of
from benchmarks.ear.metrics import detection
from benchmarks.ear.study import DEFAULT, Rows, Setting, Study, capped
from budwood import Ear
from budwood.core.taps import Floats, Indices, Taps
from budwood.experts.contract import Expert
from budwood.experts.ear import EarExpert
from budwood.experts.kernel import KernelExpert
from budwood.training.adaptors import BATCH, LEAST_STEPS, Inputs, batches, device, seeded
from budwood.training.graphs import Tapped
from budwood.training.tuning import SCHEDULES, tune

WIDTH = 128
TEMPERATURE = 0.1
NEIGHBOURS = 5
PASSING = 95  # percent of held-out familiar images, at the fixed threshold
FORMS = {"learned_hd_final_layer": "final", "learned_hd_all_layers": "all", "learned_hd_zs_nas": "searched"}


@dataclass(frozen=True)
class Outcome:
    """One method on each test set, the familiar one first. A detector has no answers, and CE no scores."""

    answers: list[Indices] | None = None
    size: dict[str, float] | None = None
    scores: list[Floats] | None = None
    threshold: float = -math.log(1 - PASSING / 100)  # for a calibrated surprise


def detector(held_out: Floats, *scores: Floats, **fields) -> Outcome:
    return Outcome(scores=list(scores), threshold=np.percentile(held_out, PASSING), **fields)


class Head(nn.Module):
    """A dense layer on the encoder's head, standardised as the adaptors' inputs are, and a classifier on that."""

    def __init__(self, inputs: Inputs, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", inputs.means[-1])
        self.register_buffer("spread", inputs.spreads[-1])
        self.dense, self.classifier = nn.Linear(self.mean.shape[1], WIDTH), nn.Linear(WIDTH, classes)

    def forward(self, tap: Tensor) -> Tensor:
        return self.dense((tap - self.mean) / self.spread)

    def features(self, taps: Taps) -> Tensor:
        return self(torch.tensor(taps.maps[-1], device=device()))


def cross_entropy(head: Head, tap: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(head.classifier(head(tap).relu()), labels)


def contrastive(head: Head, tap: Tensor, labels: Tensor) -> Tensor:
    """Khosla et al.'s supervised contrastive loss. `tap` may hold several views of the labelled batch in a row."""
    points, labels = functional.normalize(head(tap)), labels.repeat(len(tap) // len(labels))
    itself = torch.eye(len(points), dtype=torch.bool, device=tap.device)
    chances = (points @ points.T / TEMPERATURE).masked_fill(itself, -1e9).log_softmax(1)
    mates = (labels[:, None] == labels) & ~itself
    return -((chances * mates).sum(1) / mates.sum(1).clamp(min=1)).mean()


def two_views(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Two random crops of each image, half of them mirrored."""
    views, side = [], pixels.shape[1]
    for image in (*pixels, *pixels):
        kept = side * random.uniform(0.7, 1)
        left, top = random.uniform(0, side - kept, 2)
        crop = Image.fromarray(image).resize((side, side), box=(left, top, left + kept, top + kept))
        views.append(np.asarray(crop)[:, :: random.choice([-1, 1])])
    return np.stack(views)


def train_with(tuning: Tuning, loss: Callable[..., Tensor], pixels: Callable, **adam: float) -> tuple[Tapped, Head]:
    """As the adaptors do, the head learns on the frozen encoder first if only the last stage is to be tuned."""
    inputs = Inputs(tuning.frozen[~tuning.held].maps[-1:], tuning.labels[~tuning.held])
    schedule, tapped = SCHEDULES[tuning.study.scale.fine_tune], tuning.pretrained()
    with seeded(tuning.seed):
        head = Head(inputs, len(tuning.classes)).to(device())
    optimiser = torch.optim.Adam(head.parameters(), **adam)
    epochs = 1 if schedule.whole else LEAST_STEPS // math.ceil(len(inputs) / BATCH)
    for rows in batches(len(inputs), BATCH, epochs, tuning.seed):
        (tap,), labels = inputs.batch(rows)
        optimiser.zero_grad()
        loss(head, tap, labels).backward()
        optimiser.step()

    def batch_loss(maps: list[Tensor], rows: Tensor) -> Tensor:
        return loss(head, maps[-1], inputs.labels[rows].to(device()))

    tune(tapped, pixels, len(inputs), head, batch_loss, schedule, tuning.seed, **adam)
    return tapped, head.requires_grad_(False)


@dataclass(frozen=True)
class Layers:
    """What the detectors read of some images in the cross-entropy network."""

    features: Floats
    probabilities: Floats
    grams: list[Floats]  # of each block
    peaks: list[Floats]
    means: Floats


def read_layers(tuning: Tuning, tapped: Tapped, head: Head, images: Images) -> Layers:
    blocks = [block for stage in tapped.network.blocks for block in stage]
    seen: list[list[tuple[Floats, ...]]] = [[] for _ in blocks]

    def note(chunks: list, _block: nn.Module, _inputs: Tensor, maps: Tensor) -> None:
        chunks.append((detectors.gram_sums(maps), maps.amax((2, 3)).cpu().numpy(), maps.mean((1, 2, 3)).cpu().numpy()))

    hooks = [b.register_forward_hook(functools.partial(note, chunks)) for b, chunks in zip(blocks, seen, strict=True)]
    features = head.features(tuning.embed(tapped, images)).relu()
    for hook in hooks:
        hook.remove()
    grams, peaks, means = ([np.concatenate([chunk[n] for chunk in chunks]) for chunks in seen] for n in range(3))
    probabilities = head.classifier(features).double().softmax(1).cpu().numpy()
    return Layers(features.cpu().numpy(), probabilities, grams, peaks, np.mean(means, axis=1))


def standard(tuning: Tuning, tests: list[Images]) -> dict[str, Outcome]:
    tapped, head = train_with(tuning, cross_entropy, tuning.pixels, lr=5e-3, weight_decay=1e-5)
    parts = [tuning.train.take(np.flatnonzero(rows)) for rows in (~tuning.held, tuning.held)]
    known, *sets = (read_layers(tuning, tapped, head, images) for images in (*parts, *tests))
    size = {"parameters": sum(weight.numel() for weight in head.parameters()), "adaptors": 1, "bits": WIDTH}
    outcomes = {"standard_training": Outcome([s.probabilities.argmax(axis=1) for s in sets[1:]], size)}
    for name, score in detectors.classic(known.features, tuning.seed).items():
        outcomes[name] = detector(*(score(s.features) for s in sets))
    outcomes["deep_baseline"] = detector(*(-s.probabilities.max(axis=1) for s in sets))
    gram = detectors.Gram(known.grams, known.probabilities)
    deviations = [gram.deviations(s.grams, s.probabilities) for s in sets]
    outcomes["gram"] = detector(*((d / (deviations[0].mean(axis=0) + detectors.GUARD)).sum(axis=1) for d in deviations))
    fusion = detectors.Fusion(known.peaks, known.means, tuning.labels[~tuning.held], tuning.seed)
    return outcomes | {"hd_fusion": detector(*(fusion.score(s.peaks) for s in sets))}


def nearest_neighbours(tuning: Tuning, tests: list[Images]) -> dict[str, Outcome]:
    random = np.random.default_rng(tuning.seed)
    tapped, head = train_with(
        tuning, contrastive, lambda rows: two_views(tuning.pixels(rows), random), lr=1e-3, weight_decay=1e-7
    )
    taught, *points = (
        functional.normalize(head.features(tuning.embed(tapped, images))).cpu().numpy()
        for images in (tuning.train, *tests)
    )
    voters = KNeighborsClassifier(NEIGHBOURS).fit(taught[~tuning.held], tuning.labels[~tuning.held])
    size = {"parameters": sum(weight.numel() for weight in head.dense.parameters()), "adaptors": 1, "bits": WIDTH}
    scores = (voters.kneighbors(rows)[0][:, -1] for rows in (taught[tuning.held], *points))
    return {"scl": detector(*scores, answers=[voters.predict(rows) for rows in points], size=size)}


def judged(expert: Expert, tests: list[Taps], size: dict[str, float]) -> Outcome:
    judgements = [expert.judge(taps) for taps in tests]
    return Outcome([j.probabilities.argmax(axis=1) for j in judgements], size, [j.surprise for j in judgements])


def hyperdimensional(tuning: Tuning, tests: list[Images]) -> dict[str, Outcome]:
    tapped, outcomes = tuning.through_adaptor(), {}
    taught, *taps = (tuning.embed(tapped, images) for images in (tuning.train, *tests))
    for name, form in FORMS.items():
        expert, _ = EarExpert.fit(lesson_of(tuning.train, taught, Ear(form=form, seed=tuning.seed)))
        outcomes[name] = judged(expert, taps, size_of(expert))
    return outcomes


def default(tuning: Tuning, tests: list[Images]) -> dict[str, Outcome]:
    expert, _ = KernelExpert.fit(lesson_of(tuning.train, tuning.frozen, Ear()))
    return {DEFAULT: judged(expert, [tuning.study.encoder.taps(images) for images in tests], {})}


def measure(study: Study, setting: Setting, seed: int, style: Callable[..., dict[str, Outcome]]) -> Rows:
    strangers = (setting.second, *setting.others)
    train = capped(study.split(setting.first, seed)[0], study.scale.most_taught)
    tests = [capped(study.split(domain, seed)[1], study.scale.most_tested) for domain in (setting.first, *strangers)]
    rows: Rows = {}
    for name, outcome in style(Tuning(study, train, seed), tests).items():
        for place, domain in enumerate(strangers, 1):
            if outcome.answers:
                row = {"accuracy": share_right(train.classes, outcome.answers[0], tests[0])}
                if tests[place].classes == train.classes:
                    row["accuracy, other domain"] = share_right(train.classes, outcome.answers[place], tests[place])
                rows.setdefault(f"Classes: {setting.against(domain)}", {})[name] = row | outcome.size
            if outcome.scores:
                row = detection(outcome.scores[0], outcome.scores[place], outcome.threshold)
                rows.setdefault(f"Detection: {setting.against(domain)}", {})[name] = row
    return rows


def run(study: Study, settings: tuple[Setting, ...], trial: int) -> None:
    for setting in settings if trial < study.scale.tuning_trials else ():
        for style in (hyperdimensional, standard, nearest_neighbours, default):
            job = functools.partial(measure, study, setting, trial, style)
            study.once("styles", f"{setting.name}, {style.__name__}", trial, job)
