"""The expert of Daniels et al., "Efficient Model Adaptation for Continual Learning at the Edge" (EAR)."""

import dataclasses
import functools
import zlib
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from budwood.core.pipeline import BATCH
from budwood.core.runtime import start_session
from budwood.core.settings import Ear
from budwood.core.taps import Arrays, Floats, Indices, Mask, Taps, softmax, squared_distances, take_turns
from budwood.experts.contract import Judgement, Lesson, Teachable
from budwood.experts.designs import Adaptor, Design, Space
from budwood.experts.hypervectors import Packed, bundle, expected_hamming, hamming, majority_chance
from budwood.novelty.confidence import fit_sharpness
from budwood.novelty.copies import copy_groups
from budwood.novelty.tail import Tail
from budwood.novelty.weibull import Weibull

MOST_EXAMPLES = 4096  # their maps are all in memory
HELD_OUT_EVERY = 5
LEAST_GRAIN = 0.01


def held_out_rows(late: Floats, labels: Indices) -> Mask:
    """A fifth of each class, with their near copies, to calibrate on. A class's first image is never among them."""
    ranks = np.empty(len(labels), dtype=np.intp)
    for label in np.unique(labels):
        ranks[labels == label] = np.arange((labels == label).sum())
    held: Mask = ranks[copy_groups(late, labels)] % HELD_OUT_EVERY == 1
    return held


class Adaptors:
    """Trained adaptors as an ONNX graph, which takes one image's maps and gives each adaptor's chance of each bit."""

    def __init__(self, graph: bytes, design: Design, recipe: Ear) -> None:
        self.graph, self.design, self.recipe = graph, design, recipe

    @functools.cached_property
    def _session(self) -> Any:
        return start_session(self.graph)

    def chances(self, taps: Taps, row: int) -> Floats:
        """(adaptors, bits) for one image."""
        inputs = {f"map{a.tap}": taps.maps[a.tap][row : row + 1] for a in self.design.adaptors}
        chances: Floats = self._session.run(None, inputs)[0][0]
        return chances

    def bundled(self, taps: Taps) -> Floats:
        """Each image's hypervector, (n, bits): the chance of each bit, or with sampling, one draw."""
        return np.stack([self._bundle(self.chances(taps, row)) for row in range(len(taps))])

    def _bundle(self, chances: Floats) -> Floats:
        if not self.recipe.sampling:
            return majority_chance(chances)
        # The image seeds its own draw, so its answer does not depend on what was predicted before.
        random = np.random.default_rng([self.recipe.seed, zlib.crc32(chances.tobytes())])
        return bundle(random.random(chances.shape) < chances).astype(np.float64)

    def distances(self, vectors: Floats, prototypes: Packed) -> Floats:
        if self.recipe.sampling:
            return hamming(np.packbits(vectors > 0.5, axis=1), prototypes)
        return expected_hamming(vectors, prototypes)


@dataclass(frozen=True, eq=False)
class EarExpert(Teachable):
    """Adaptors map taps to hypervectors, and the reconfigurator finds the nearest class prototype.

    The distance to it is the one sign of strangeness, so a new class and a new condition look alike.
    """

    method = "ear"
    reads_maps = True
    stands_alone = True

    classes: tuple[str, ...]
    distinct: int
    grain: float
    sharpness: float  # for each bit of distance
    adaptors: Adaptors
    prototypes: Packed  # (classes, bytes)
    weibull: Weibull
    _latest: deque[tuple[Taps, Judgement]] = field(default_factory=lambda: deque(maxlen=1), repr=False)

    @property
    def design(self) -> str:
        return self.adaptors.design.describe()

    def judge(self, taps: Taps) -> Judgement:
        if self._latest and (latest := self._latest[0])[0] is taps:  # routing has just asked the same
            return latest[1]
        distances = self.adaptors.distances(self.adaptors.bundled(taps), self.prototypes)
        surprise = self.weibull.surprise(distances.min(axis=1))
        judgement = Judgement(softmax(-self.sharpness * distances), surprise, surprise)
        if len(taps) <= BATCH:
            self._latest.append((taps, judgement))
        return judgement

    @classmethod
    def fit(cls, lesson: Lesson) -> tuple[Self, Indices]:
        if lesson.train is None:
            raise TypeError("An EAR lesson needs a trainer, such as budwood.training.search.design_and_train.")
        space = Space.of(lesson.read(np.arange(1)).maps, len(lesson.classes), lesson.recipe)
        rows = take_turns(lesson.labels, MOST_EXAMPLES)
        taps, labels = lesson.read(rows), lesson.labels[rows]
        held = held_out_rows(taps.late, labels) & (rows < lesson.own)
        design, graph = lesson.train(space, taps[~held].maps, labels[~held], lesson.recipe)

        adaptors = Adaptors(graph, design, lesson.recipe)
        vectors = adaptors.bundled(taps)
        members = (~held & (labels == label) for label in range(space.classes))
        prototypes = np.packbits([bundle(vectors[member]) for member in members], axis=1)
        distances = adaptors.distances(vectors, prototypes)
        answers = np.full(lesson.own, -1)
        answers[rows[held]] = distances[held].argmin(axis=1)

        familiar = held if held.any() else ~held  # with one image a class, nothing can be held out
        calibrating = ~held if lesson.recipe.calibration == "training" else familiar
        centred = taps.late - taps.late.mean(axis=0)
        gaps = np.sqrt(squared_distances(centred[familiar], centred[~held]).min(axis=1))
        apart = design.bits / 2  # two prototypes are about this far from each other
        expert = cls(
            classes=lesson.classes,
            distinct=len(np.unique(copy_groups(taps.late, labels)[held])),
            grain=max(float(np.median(gaps)), LEAST_GRAIN),
            sharpness=fit_sharpness(-distances[held] / apart, labels[held]) / apart,
            adaptors=adaptors,
            prototypes=prototypes,
            weibull=Weibull.fit(distances[calibrating].min(axis=1)),
        )
        return expert, answers

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        graph = np.frombuffer(self.adaptors.graph, np.uint8)
        facts = {name: getattr(self, name) for name in ("classes", "distinct", "grain", "sharpness")}
        facts |= {name: dataclasses.asdict(getattr(self.adaptors, name)) for name in ("design", "recipe")}
        facts["weibull"] = [self.weibull.shape, self.weibull.scale]
        return {"graph": graph, "prototypes": self.prototypes, "ranks": self.weibull.ranks.scores}, facts

    @classmethod
    def restore(cls, arrays: Arrays, facts: dict[str, Any]) -> Self:
        design = Design(
            tuple(Adaptor(**fields) for fields in facts["design"]["adaptors"]),
            tuple(map(tuple, facts["design"]["shapes"])),
            len(facts["classes"]),
        )
        shape, scale = facts["weibull"]
        return cls(
            tuple(facts["classes"]),
            facts["distinct"],
            facts["grain"],
            facts["sharpness"],
            Adaptors(arrays["graph"].tobytes(), design, Ear(**facts["recipe"])),
            arrays["prototypes"],
            Weibull(shape, scale, Tail(arrays["ranks"])),
        )
