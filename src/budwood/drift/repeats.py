"""Telling a distinct frame from a near copy of a recent one."""

import numpy as np

from budwood.core.taps import Floats

REMEMBERED = 32
COPY_GRAIN = 0.5
COPY_WEIGHT = 0.15
"""What a near copy counts for in the alarm: little, but enough to notice a still scene going dark."""


class Repeats:
    """Remembers the last few distinct frames.

    >>> repeats = Repeats()
    >>> [repeats.is_distinct(np.array([x]), grain=1.0) for x in (0.0, 0.1, 2.0, 0.2)]
    [True, False, True, False]
    """

    def __init__(self) -> None:
        self._recent: Floats | None = None
        self._count = 0

    def is_distinct(self, late: Floats, grain: float) -> bool:
        """`late` is (l,); `grain` is the usual distance from a fresh image to the nearest known one."""
        if self._recent is None:
            self._recent = np.tile(late, (REMEMBERED, 1))
            return True
        offsets = self._recent - late
        if np.vecdot(offsets, offsets).min() <= (COPY_GRAIN * grain) ** 2:
            return False
        self._count += 1
        self._recent[self._count % REMEMBERED] = late
        return True
