"""Whether a change came on slowly, as a day's light does, or at a stroke."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from budwood.core.taps import Floats

BEFORE = 24  # distinct frames
ALREADY = 0.4  # the share of the way that the frames before the alarm had come; a fade quickens as it darkens


class Creep:
    """Remembers how the last calm frames lay from the scene of the expert that answered them all.

    >>> creep = Creep()
    >>> for frame in range(30):
    ...     creep.update("day", np.array([frame / 30, 0]))
    >>> creep.led_to("day", [np.array([0.9, 0])]), creep.led_to("day", [np.array([0.9, 2])])
    (True, False)
    """

    def __init__(self) -> None:
        self._expert = ""
        self._offsets: deque[Floats] = deque(maxlen=BEFORE)

    def update(self, expert: str, offset: Floats) -> None:
        if expert != self._expert:
            self._expert = expert
            self._offsets.clear()
        self._offsets.append(offset)

    def led_to(self, expert: str, offsets: Sequence[Floats]) -> bool:
        if expert != self._expert or 2 * len(self._offsets) < BEFORE or not offsets:
            return False
        before, now = np.mean(self._offsets, axis=0), np.mean(offsets, axis=0)
        return bool(before @ now > ALREADY * (now @ now))
