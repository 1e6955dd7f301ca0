"""Which frames are worth a person's time."""

import numpy as np

from budwood.core.pipeline import one_thread
from budwood.core.taps import Floats, Mask, squared_distances

WIDTH = 0.7
NOISE = 0.02


@one_thread()
def choose(late: Floats, doubt: Floats, asked: Mask, count: int) -> list[int]:
    """Up to `count` frames not yet asked about, best first. Shapes: (n, l), (n,), (n,).

    Each is the frame whose label would most shrink a Gaussian process's variance at the others,
    weighted by the doubt about them. That favours typical frames of doubtful clusters, and never
    spends two questions on near copies.

    >>> late = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2], [5.3], [5.4]])
    >>> choose(late, np.ones(8), np.zeros(8, bool), 2)
    [3, 1]
    """
    centred = (late - late.mean(axis=0)).astype(np.float64)
    distances = squared_distances(centred, centred)
    covariance = np.exp(-WIDTH * distances / max(distances.mean(), 1e-9))
    if asked.any():
        among = covariance[np.ix_(asked, asked)] + NOISE * np.eye(asked.sum())
        covariance -= covariance[:, asked] @ np.linalg.solve(among, covariance[asked])
    free, chosen = ~asked, []
    for _ in range(min(count, free.sum())):
        variance = np.diag(covariance) + NOISE
        best = int(np.where(free, doubt @ np.square(covariance) / variance, -1).argmax())
        covariance -= np.outer(covariance[best], covariance[best]) / variance[best]
        free[best] = False
        chosen.append(best)
    return chosen
