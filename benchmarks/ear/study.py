"""What the experiments share: the settings, the cuts that fit them to two cores, and saved results."""

import contextlib
import dataclasses
import functools
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

import budwood
from benchmarks import data
from benchmarks.data import Images
from benchmarks.ear.remembering import MapRememberingEncoder
from benchmarks.harness import RESULTS
from budwood.encoders.encoder import Encoder
from budwood.encoders.presets import PRESETS
from budwood.training.graphs import PLANS, TapPlan, weightless_graph

Rows = dict[str, dict[str, dict[str, float]]]
"""Results by table, then method, then measure."""

DEFAULT = "budwood's default"


@dataclass(frozen=True)
class Scale:
    name: str
    encoder: str
    grid: int | None  # the side of the maps that adaptors read; None leaves them whole
    fine_tune: str  # how much of the encoder trains, where it does
    tuned_first: bool  # whether the two-domain tables tune the encoder on the first domain
    trials: int
    tuning_trials: int  # where the encoder trains
    stream_trials: int
    buffer: int
    most_taught: int | None  # images in the baseline tables, shared evenly among the classes
    most_tested: int | None  # likewise, where the encoder trains


SMALL = Scale("small", "efficientnetv2", 4, "last", False, 5, 3, 3, 400, 320, 200)
PAPER = Scale("paper", "efficientnetv2-s", None, "all", True, 15, 15, 3, 400, None, None)


@dataclass(frozen=True)
class Domain:
    """A folder of class folders, or some of its classes in the order of their names."""

    name: str
    folder: Path
    classes: tuple[int | None, int | None] = (None, None)

    @classmethod
    def named(cls, name: str) -> "Domain":
        return cls(name, data.DATA / data.SETS[name])


@dataclass(frozen=True)
class Setting:
    first: Domain
    second: Domain
    others: tuple[Domain, ...] = ()  # further strange domains, which are never taught

    @property
    def name(self) -> str:
        return self.against(self.second)

    def against(self, other: Domain) -> str:
        return f"{self.first.name} to {other.name}"


photo, sketch, amazon = map(Domain.named, ("photo", "sketch", "amazon"))
SETTINGS = (
    Setting(photo, sketch, (Domain.named("art"), Domain.named("cartoon"))),
    Setting(amazon, Domain.named("webcam")),
    Setting(Domain("amazon 1-16", amazon.folder, (0, 16)), Domain("amazon 17-31", amazon.folder, (16, None))),
    Setting(Domain("photo 1-4", photo.folder, (0, 4)), Domain("sketch 5-7", sketch.folder, (4, None))),
)


def capped(images: Images, most: int | None) -> Images:
    return images if most is None else images.first_of_each(max(most // len(images.classes), 5))[0]


def seconds() -> float:
    """Processor time, which other work on the machine disturbs least; with a GPU, the clock's."""
    return time.perf_counter() if torch.cuda.is_available() else time.process_time()


class Study:
    """One scale's encoder, splits and results."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self.folder = scale, RESULTS / f"ear-{scale.name}"
        self.plan: TapPlan = dataclasses.replace(PLANS[scale.encoder], grid=scale.grid)

    @functools.cached_property
    def encoder(self) -> MapRememberingEncoder:
        if self.plan == PLANS[self.scale.encoder]:
            return MapRememberingEncoder(Encoder.named(self.scale.encoder))
        spec = PRESETS[self.scale.encoder]
        return MapRememberingEncoder(Encoder(spec, weightless_graph(spec, self.plan)))

    def split(self, domain: Domain, seed: int, *, tuning: bool = False) -> tuple[Images, Images]:
        """Training and test images. For tuning, both come from the training part of seed 0."""
        whole = data.load_folder(domain.folder)
        self.encoder.remember(whole)
        classes = whole.classes[slice(*domain.classes)]
        train, test = (whole.split(0)[0] if tuning else whole).split(seed)
        return train.only(classes), test.only(classes)

    @contextlib.contextmanager
    def model(self, encoder: Encoder | None = None) -> Iterator[budwood.Model]:
        with tempfile.TemporaryDirectory() as folder:
            yield budwood.open(folder, encoder or self.encoder)

    def once(self, experiment: str, name: str, trial: int, measure: Callable[[], Rows]) -> Rows:
        """Measure and save, unless an earlier run has."""
        file = self.folder / experiment / f"{name}.{trial}.json"
        if not file.exists():
            start, rows = seconds(), measure()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.with_suffix(".part").write_text(json.dumps(rows, default=float))
            file.with_suffix(".part").replace(file)
            print(f"{experiment}: {name}, trial {trial}, {seconds() - start:.0f} s", file=sys.stderr, flush=True)
        return json.loads(file.read_text())

    def results(self, experiment: str) -> dict[str, dict[str, dict[str, list[float]]]]:
        """Each saved measure's values, in the order of the trials."""
        found: dict[str, dict[str, dict[str, list[float]]]] = {}
        for file in sorted((self.folder / experiment).glob("*.json"), key=lambda f: int(f.suffixes[-2][1:])):
            for table, methods in json.loads(file.read_text()).items():
                for method, measures in methods.items():
                    for measure, value in measures.items():
                        found.setdefault(table, {}).setdefault(method, {}).setdefault(measure, []).append(value)
        return found
