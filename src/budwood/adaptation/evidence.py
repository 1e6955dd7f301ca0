"""Whether an adaptation helps, judged with no labels on frames that it was not fitted to.

Matching statistics always brings frames nearer to the taught examples. If the frames are mostly of one class, it
does so by removing what names that class, and then the head loses confidence. So nearness chooses, and
confidence has a veto whenever the frames lean to one class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from budwood.core.taps import Floats, Indices, Taps
from budwood.experts.contract import Adaptable

FEWEST = 6  # frames that can be evidence
LEAST_GAIN = 0.02  # of the distance to the nearest example
ONE_CLASS, ONE_CLASS_GAIN = 0.6, 0.07  # frames that lean this far may not look like the other classes', and need more
MANY, LEAST_RELIEF = 32, 0.5  # frames; surprise
DEVIATIONS = 2.5  # by which the gain must stand out from chance
LEANING = 0.4  # of all the probability, on one class
MORE_LEAN = 0.2
LOPSIDED = 0.8  # labels that are this much of one class say little of the others
ALREADY_RIGHT = 0.9  # of the labels; then only the confidence has room to gain
LOST_CONFIDENCE = 0.03
GUESSING = 0.15  # confidence above chance; with many classes, half as much again as chance
SUPERSEDING = 0.1  # of the distance
KEPT_SPREAD = 0.7  # of the frames' spread as they came; less is a collapse
SIMPLER = 0.015  # of the distance: what a candidate must gain on a simpler one


@dataclass(frozen=True, slots=True)
class Evidence:
    """How the source's head takes the frames under one candidate."""

    nearest: Floats  # (n,): the distance to the nearest taught example
    surprise: Floats  # (n,)
    answers: Indices  # (n,)
    confidence: float
    lean: float  # the largest share of the probability that one class has
    spread: float
    guessing: bool

    @classmethod
    def of(cls, source: Adaptable, taps: Taps) -> Self:
        judgement = source.judge(taps)
        assert judgement.nearest is not None
        chances, spread = judgement.probabilities, float(np.sqrt(taps.late.var(axis=0).sum()))
        confidence, lean = float(chances.max(axis=1).mean()), float(chances.mean(axis=0).max())
        chance = 1 / chances.shape[1]
        guessing = chance < 1 and confidence < chance + min(GUESSING, chance / 2)
        return cls(judgement.nearest, judgement.surprise, chances.argmax(axis=1), confidence, lean, spread, guessing)

    @property
    def distance(self) -> float:
        return float(self.nearest.mean())


def objections(
    before: Evidence, candidates: Sequence[Evidence], neutral: Evidence, labels: Indices | None, *, sparse: bool
) -> list[str | None]:
    """Why each candidate cannot be kept, or None if it can. `neutral` is the best view that can hide no class.

    A `sparse` source has too few examples for its classes for the nearest to say much. There it is also a gain that
    many varied frames become more familiar and no further.
    """
    lean = min(before.lean, neutral.lean)
    superseded = neutral.distance < (1 - SUPERSEDING) * before.distance  # a head can be sure of what it cannot see
    surest = max(view.confidence for view in (neutral if superseded else before, *candidates))

    def objection(candidate: Evidence) -> str | None:
        if labels is not None:
            righted = (candidate.answers == labels).astype(float) - (before.answers == labels)
            if righted.sum() < -np.sqrt(np.abs(righted).sum()):
                return "is wrong more often"
            if _clear(righted, 0) and np.bincount(labels).max() < LOPSIDED * len(labels):
                return None
            if righted.sum() <= 0 and np.mean(candidate.answers == labels) < ALREADY_RIGHT:
                return "is right no more often"
        soothed = sparse and lean < LEANING and len(before.nearest) >= MANY and candidate.distance <= before.distance
        soothed = soothed and _clear(before.surprise - candidate.surprise, LEAST_RELIEF)
        if not soothed and not _clear(
            before.nearest - candidate.nearest, (ONE_CLASS_GAIN if lean > ONE_CLASS else LEAST_GAIN) * before.distance
        ):
            return "no clear gain"
        if candidate.guessing:  # nearer, perhaps, but with nothing to show that it is any more right
            return "still only guesses"
        herded = candidate.lean > max(LEANING, neutral.lean + MORE_LEAN)
        if herded or candidate.spread < KEPT_SPREAD * before.spread:
            return "makes the images alike"
        return "blurs the classes" if lean >= LEANING and candidate.confidence < surest - LOST_CONFIDENCE else None

    return list(map(objection, candidates))


def _clear(gains: Floats, least: float) -> bool:
    return bool(gains.mean() > max(least, DEVIATIONS * gains.std(ddof=1) / np.sqrt(len(gains))))


def best(candidates: Sequence[Evidence], objected: Sequence[str | None], *, sparse: bool) -> int | None:
    """The place of the nearest that has no objection. They are in order of cost, and a near tie goes to the first.

    Faded features are near their centre too, so confidence has an equal say. A `sparse` head's is not calibrated.
    """
    costs = {
        place: view.distance / (1 if sparse else view.confidence)
        for place, view in enumerate(candidates)
        if objected[place] is None
    }
    return next((place for place, cost in costs.items() if cost <= min(costs.values()) * (1 + SIMPLER)), None)
