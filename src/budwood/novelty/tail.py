"""Calibration: from a raw score to surprise, which is minus the log of its p-value."""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from budwood.core.taps import Floats
from budwood.core.values import UNFAMILIAR_SHARE

UNFAMILIAR_SURPRISE = -math.log(UNFAMILIAR_SHARE)
"""A prediction's `novelty` is its surprise divided by this."""

LEAST_EXCESS = 0.3  # of a standardised score; keeps a tail of near-equal scores from being a cliff


@dataclass(frozen=True)
class Tail:
    """The distribution of a standardised score on familiar images that played no part in fitting it.

    Ranks give the p-value in the body. A rank cannot go below 1/(n + 1), so the top scores are taken
    as an exponential tail whose unknown rate is integrated out. That makes it cautious when there
    are few scores, and lets surprise grow without limit.

    >>> tail = Tail.fit(np.random.default_rng(0).exponential(size=2000))
    >>> tail.surprise(np.array([1.0, 3.0, 6.0])).round().tolist()
    [1.0, 3.0, 6.0]
    """

    scores: Floats  # sorted

    @classmethod
    def fit(cls, held_out: Floats) -> Self:
        return cls(np.sort(held_out).astype(np.float64))

    @functools.cached_property
    def _shape(self) -> tuple[Floats, Floats, int, float]:
        """The body's scores and their p-values; how many are in the tail, and by how much they pass the body."""
        total = len(self.scores)
        top = min(max(total // 4, 2), 60, total - 1)
        body = self.scores[: total - top]
        excess = max(float((self.scores[total - top :] - body[-1]).sum()), LEAST_EXCESS * max(top, 1))
        return body, np.arange(total, top, -1) / (total + 1), max(top, 1), excess

    def surprise(self, scores: Floats) -> Floats:
        """(n,) -> (n,). On familiar images it is exponential with mean 1."""
        body, shares, top, excess = self._shape
        by_rank = np.interp(scores, body, shares)
        surprise: Floats = top * np.log1p(np.maximum(scores - body[-1], 0) / excess) - np.log(by_rank)
        return surprise


def standardiser(held_out: Floats, prior_spread: Floats) -> Floats:
    """Centre and spread of each column, (n, k) -> (2, k). The prior counts as two images, and sets a floor."""
    centre = np.median(held_out, axis=0)
    spread = np.sqrt((np.square(held_out - centre).sum(axis=0) + 2 * prior_spread**2) / (len(held_out) + 2))
    return np.stack([centre, np.maximum(spread, 0.6 * prior_spread)])
