"""EAR's calibration of Hamming distances (equations 7 and 8)."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from budwood.core.taps import Floats
from budwood.novelty.tail import Tail

OFFSET = 0.5  # a Weibull density is 0 or infinite at a distance of 0
FEWEST_DISTANCES = 20
LEAST_SPREAD = 1e-3  # bits


@dataclass(frozen=True, slots=True)
class Weibull:
    """The distribution of held-out familiar distances, with its location fixed at 0.

    With too few distances to fit, or only equal ones, `shape` is None and ranks stand in.

    >>> weibull = Weibull.fit(np.array([0.0] * 450 + [1, 2, 3, 5, 7] * 10))
    >>> (1 - np.exp(-weibull.surprise(np.array([0.0, 20.0])))).round(2).tolist()
    [0.42, 1.0]
    """

    shape: float | None
    scale: float
    ranks: Tail  # of the distances' logarithms

    @classmethod
    def fit(cls, held_out: Floats) -> Self:
        from scipy.stats import weibull_min  # SciPy is slow to import, and predicting needs none

        ranks = Tail.fit(np.log(held_out + OFFSET))
        if len(held_out) >= FEWEST_DISTANCES and np.ptp(held_out) > LEAST_SPREAD:
            with warnings.catch_warnings(action="ignore"):
                shape, _, scale = weibull_min.fit(held_out + OFFSET, floc=0)
            if np.isfinite([shape, scale]).all():
                return cls(float(shape), float(scale), ranks)
        return cls(None, 1.0, ranks)

    def surprise(self, distances: Floats) -> Floats:
        """Minus the log of one less the paper's OOD score, (n,) -> (n,). Unlike the score, it does not round to 1."""
        logarithms = np.log((distances + OFFSET) / self.scale)
        if self.shape is None:
            return self.ranks.surprise(logarithms - 1e-9)  # an equal distance is no stranger
        exponents = self.shape * logarithms  # a very narrow fit would overflow, so far out it grows slowly
        surprise: Floats = np.exp(np.minimum(exponents, 10)) * (1 + np.maximum(exponents - 10, 0))
        return surprise
