"""The change alarm: a CUSUM of bets against "this frame is familiar"."""

import math

BOLDNESS = 0.4
MOST_GAIN = 2.4  # from one frame, so that a few odd frames are never enough


class Cusum:
    """Raises an alarm about once in `budget` familiar, independent frames, or less often.

    Each p-value becomes the bet k p^(k - 1), which averages at most 1 on familiar frames, and the
    alarm sounds when the bets since the last low multiply to the budget. After Shin, Ramdas and
    Rinaldo, "E-detectors: a nonparametric framework for online changepoint detection".

    >>> alarm = Cusum(budget=10_000)
    >>> [alarm.update(surprise) for surprise in (1, 0.2, 9, 1, 0.5, 1, 0.1, 6, 6, 6, 6)].index(True)
    10
    """

    def __init__(self, budget: int) -> None:
        self._limit = math.log(budget)
        self._level = 0.0
        self._sounding = False

    @property
    def resting(self) -> bool:
        """Whether the latest frames give no reason for suspicion."""
        return self._level == 0

    def update(self, surprise: float, weight: float = 1.0) -> bool:
        """Take one frame; a near copy has a weight below 1. True once, until the alarm has come to rest."""
        gain = min(math.log(BOLDNESS) + (1 - BOLDNESS) * surprise, MOST_GAIN)
        self._level = min(max(self._level + weight * gain, 0), self._limit)
        starts = self._level >= self._limit and not self._sounding
        self._sounding = starts or (self._sounding and not self.resting)
        return starts

    def reset(self) -> None:
        self._level, self._sounding = 0.0, False
