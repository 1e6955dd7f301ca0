"""Whether two handfuls of frames show the same situation."""

import numpy as np

from budwood.core.taps import Floats, Taps

SAME = 1.3
LEAST_EARLY_VARIANCE = 0.02**2  # of one channel
LEAST_LATE_VARIANCE = 0.1**2  # of all together


def alike(a: Taps, b: Taps) -> bool:
    """True if frames are hardly further from the other set than from their own, in both kinds of tap."""
    early = _separation(a.early, b.early, LEAST_EARLY_VARIANCE * a.early.shape[1])
    return max(early, _separation(a.late, b.late, LEAST_LATE_VARIANCE)) < SAME


def _separation(a: Floats, b: Floats, floor: float) -> float:
    """The mean squared distance between the sets, over that within them."""
    scatter = [float(np.square(x - x.mean(axis=0)).sum()) for x in (a, b)]
    between = float(np.square(a.mean(axis=0) - b.mean(axis=0)).sum()) + scatter[0] / len(a) + scatter[1] / len(b)
    within = 2 * sum(scatter) / max(len(a) + len(b) - 2, 1)
    return between / (within + floor)
