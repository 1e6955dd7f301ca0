"""The experts of one version with their router: everything that predicting needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from budwood.core.errors import UntaughtError
from budwood.core.taps import Floats, Taps
from budwood.core.values import Prediction
from budwood.experts.contract import Expert, Judgement
from budwood.images.frames import Frame
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.router import Router

MOST_VOICES = 3
LEAST_VOICE = 0.01
MOST_CLASSES = 8  # that one expert supports
MOST_DOUBT = 6  # the surprise beyond which an expert loses no more of its say


@dataclass(frozen=True, slots=True)
class Verdict:
    """The answer for one image's taps."""

    label: str
    confidence: float
    expert: str
    surprise: float
    direction: Floats | None = None  # these four are as in `Judgement`; an `ear` expert gives none
    offset: Floats | None = None
    moved: float | None = None
    nearest: float | None = None

    def prediction(self, frame: Frame) -> Prediction:
        novelty = self.surprise / UNFAMILIAR_SURPRISE
        return Prediction(
            frame.source, self.label, self.confidence, self.expert, novelty, novelty > 1, frame.video_frame
        )


@dataclass(frozen=True)
class Panel:
    """It never changes, so threads may share it while a new version is learned."""

    version: int
    experts: Mapping[str, Expert]  # by name, in the order of the router's rows
    router: Router | None  # with two experts or more, unless they all stand alone
    derived: frozenset[str] = frozenset()  # the experts that were adapted from another, or borrow its examples
    reads_maps: bool = False  # whether any expert does
    fits: Mapping[str, str] = field(default_factory=dict)  # by name; each changes whenever its expert does

    def require_experts(self) -> None:
        if not self.experts:
            raise UntaughtError("This model has not been taught anything yet; start with `budwood teach`.")

    def evidence(self, taps: Taps) -> Floats:
        """Log-odds, (n, experts), with each image's likeliest at 0. Without a router, the least surprised is."""
        if len(self.experts) == 1:
            return np.zeros((len(taps), 1))
        evidence: Floats = -self.surprises(taps) if self.router is None else self.router.evidence(taps)
        evidence -= evidence.max(axis=1, keepdims=True)
        return evidence

    def surprises(self, taps: Taps) -> Floats:
        """(n, experts)."""
        return np.stack([expert.judge(taps).surprise for expert in self.experts.values()], axis=1)

    def verdicts(self, taps: Taps, expert: str | None = None) -> list[Verdict]:
        """The answer for each image by itself, from one expert, or else from the likeliest few together."""
        heard = [{expert: 0.0}] * len(taps) if expert else self._likeliest(taps)
        voices: dict[tuple[str, int], _Voice] = {}
        for name in dict.fromkeys(name for names in heard for name in names):
            rows, speaker = [row for row, names in enumerate(heard) if name in names], self.experts[name]
            judgement = speaker.judge(taps if len(rows) == len(taps) else taps[np.array(rows)])
            for place, row in enumerate(rows):
                voices[name, row] = _Voice(name, speaker.classes, heard[row][name], judgement, place)
        return [_pool([voices[name, row] for name in names]) for row, names in enumerate(heard)]

    def ask(self, name: str, taps: Taps, known: Verdict | None = None) -> Verdict:
        """One expert's answer for one image, which may be the one that is `known` already."""
        return known if known and known.expert == name else self.verdicts(taps, name)[0]

    def decide(self, taps: Taps) -> Verdict:
        """The answer for one image."""
        return self.verdicts(taps)[0]

    def _likeliest(self, taps: Taps) -> list[dict[str, float]]:
        """For each image, the experts that are to be heard, with their log-odds."""
        names, evidence = list(self.experts), self.evidence(taps)
        ranked = np.argsort(-evidence)[:, : MOST_VOICES if self.router else 1]
        return [
            {names[place]: odds[place] for place in places if odds[place] >= math.log(LEAST_VOICE)}
            for odds, places in zip(evidence.tolist(), ranked.tolist(), strict=True)
        ]


class _Voice(NamedTuple):
    """An expert's view of one image."""

    name: str
    classes: tuple[str, ...]
    odds: float
    judgement: Judgement
    row: int


def _pool(voices: Sequence[_Voice]) -> Verdict:
    """An expert that finds the image strange has less say; the image is as familiar as any finds it."""
    surprises = [float(voice.judgement.surprise[voice.row]) for voice in voices]
    says = [math.exp(v.odds - min(surprise, MOST_DOUBT)) for v, surprise in zip(voices, surprises, strict=True)]
    support: dict[str, list[float]] = {}
    for number, (voice, say) in enumerate(zip(voices, says, strict=True)):
        probabilities, share = voice.judgement.probabilities[voice.row], say / sum(says)
        for place in np.argsort(-probabilities)[:MOST_CLASSES] if voices[1:] else [probabilities.argmax()]:
            support.setdefault(voice.classes[place], [0.0] * len(voices))[number] = share * float(probabilities[place])
    label, backing = max(support.items(), key=lambda item: sum(item[1]))
    name, _, _, view, row = voices[backing.index(max(backing))]
    lie = (None if rows is None else rows[row] for rows in (view.direction, view.offset, view.moved, view.nearest))
    return Verdict(label, min(sum(backing), 1.0), name, min(surprises), *lie)
