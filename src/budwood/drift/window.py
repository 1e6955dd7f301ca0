"""EAR's change alarm: too many high scores among the last frames."""

import math
from collections import deque

FRAMES = 50
HIGH_SCORES = 30  # 60% of them
HIGH_SURPRISE = -math.log(1 - 0.7)  # an OOD score of 0.7


class Window:
    """Sounds when 60% of a full window of 50 frames have an OOD score of 0.7 or more, and then starts afresh.

    Three in ten familiar frames score so high. That 30 of 50 independent ones do has a chance near 1e-5.

    >>> alarm = Window()
    >>> [alarm.update(surprise) for surprise in [0.1] * 100 + [2.0] * 40].index(True)
    129
    """

    def __init__(self) -> None:
        self._high: deque[bool] = deque(maxlen=FRAMES)

    def update(self, surprise: float) -> bool:
        self._high.append(surprise >= HIGH_SURPRISE)
        sounds = len(self._high) == FRAMES and sum(self._high) >= HIGH_SCORES
        if sounds:
            self.reset()
        return sounds

    def reset(self) -> None:
        self._high.clear()
