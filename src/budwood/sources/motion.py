"""The motion gate, and where one part or burst ends."""

import time

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from budwood.core.config import SourceConfig

Sketch = NDArray[np.float32]

NOISE = 20  # levels of 255 by which a cell may differ and still count as unchanged
BACKGROUND_SECONDS = 10  # the empty scene follows changes of light that are slower than this
MOST_IN_GROUP = 600  # frames; motion that never stops still gets verdicts


def sketch(picture: Image.Image) -> Sketch:
    """A picture averaged into cells, which hides sensor noise: (64, 64, RGB)."""
    return np.asarray(picture.resize((64, 64), Image.Resampling.BOX), np.float32)


def changed(first: Sketch, second: Sketch) -> float:
    """The share of cells that differ.

    >>> changed(np.zeros((2, 1, 3)), np.array([[[5, 5, 5]], [[0, 90, 0]]]))
    0.5
    """
    return float((np.abs(first - second).max(axis=2) > NOISE).mean())


class Gate:
    """Lets a picture pass if it differs from the last that passed; a part must also differ from the empty scene."""

    def __init__(self, config: SourceConfig) -> None:
        self._config = config
        self._passed: Sketch | None = None
        self._previous: tuple[Sketch, float] | None = None
        self._background: Sketch | None = None
        self._members = 0  # of the open group
        self._captured = self._arrived = 0.0  # when the last of them did

    def admits(self, picture: Image.Image, captured: float) -> bool:
        config = self._config
        if config.motion:
            seen = sketch(picture)
            present = config.group != "part" or self._shows_part(seen, captured)
            if not present or (self._passed is not None and changed(seen, self._passed) < config.motion):
                return False
            self._passed = seen
        self._members += config.group != "frame"
        self._captured, self._arrived = captured, time.monotonic()
        return True

    def is_over(self, captured: float | None) -> bool:
        """Whether the open group ended before a picture taken at this time, or else by waiting."""
        quiet = time.monotonic() - self._arrived if captured is None else abs(captured - self._captured)
        return quiet > self._config.gap or self._members >= MOST_IN_GROUP

    def end_group(self) -> bool:
        """Close the open group, and say whether there was one. What is in view now counts as the empty scene."""
        if not self._members:
            return False
        if self._config.group == "part" and self._previous:
            self._background, self._passed = self._previous[0], None
        self._members = 0
        return True

    def _shows_part(self, seen: Sketch, captured: float) -> bool:
        elapsed = abs(captured - self._previous[1]) if self._previous else 0
        self._previous = seen, captured
        if self._background is None:
            self._background = seen
        if changed(seen, self._background) >= self._config.motion:
            return True
        self._background = self._background + (seen - self._background) * min(1, elapsed / BACKGROUND_SECONDS)
        return False
