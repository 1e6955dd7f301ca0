"""A change that no single frame shows: images of different classes all leaning the same way.

Line drawings, say, lie well inside the spread of cartoons, so each is familiar by itself. But
familiar images of different classes differ from their scene in unrelated directions, and these do not.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from budwood.core.taps import Floats

FEWEST_CLASSES = 3  # one object can flicker between two labels, and a run of one class is no change
CHANCE = 0.04  # the mean cosine that familiar images seldom pass
SURPRISE_PER_COSINE = 15.0
WINDOW = 6


def shared_surprise(directions: Floats, labels: Sequence[str], distinct: int) -> float:
    """The mean cosine between images of different classes, on the scale of a surprise; 0 if it tells nothing.

    `directions` is (n, e), of unit length. All share the error in a mean of `distinct` images, which is allowed for.

    >>> shared_surprise(np.eye(3), "abc", 100), shared_surprise(np.ones((3, 1)), "abc", 100) > 10
    (0.0, True)
    """
    if len(set(labels)) < FEWEST_CLASSES:
        return 0.0
    different = np.not_equal.outer(list(labels), list(labels))
    cosine = float((directions @ directions.T)[different].mean())
    return SURPRISE_PER_COSINE * max(cosine - CHANCE - 1 / distinct, 0.0)


class Agreement:
    """The same over the last few distinct frames that each expert answered."""

    def __init__(self) -> None:
        self._latest: dict[str, deque[tuple[Floats, str]]] = {}

    def update(self, expert: str, direction: Floats, label: str, distinct: int) -> float:
        window = self._latest.setdefault(expert, deque(maxlen=WINDOW))
        window.append((direction, label))
        directions, labels = zip(*window, strict=True)
        return shared_surprise(np.stack(directions), labels, distinct)
