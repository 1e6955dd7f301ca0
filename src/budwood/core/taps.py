"""What the encoder makes of images, and the array helpers that go with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Taps:
    """Pooled encoder activations, one row an image.

    `early` (n, e) holds channel statistics without units, which tell conditions apart.
    `late` (n, l) has rows of unit length, which tell classes apart.
    `maps` is empty unless an expert reads it: six shrunken stages (n, c, g, g), then the head (n, c).
    """

    early: Floats
    late: Floats
    maps: tuple[Floats, ...] = ()

    def __len__(self) -> int:
        return len(self.late)

    def __getitem__(self, rows: slice | Indices | Mask) -> "Taps":
        return Taps(self.early[rows], self.late[rows], tuple(tap[rows] for tap in self.maps))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Stack one or more sets of taps. The result has maps only if they all have."""
        parts = list(parts)
        early, late, *maps = map(np.concatenate, zip(*((p.early, p.late, *p.maps) for p in parts), strict=False))
        return cls(early, late, tuple(maps))


def project(rows: Floats, directions: Floats) -> Floats:
    """`rows @ directions.T` for the prediction path: (n, d), (m, d) -> (n, m).

    Unlike a matrix product, it starts no BLAS threads to fight the encoder's, and gives each row
    the same bits whatever else is in the batch.
    """
    products: Floats = np.vecdot(rows[:, None, :], directions)
    return products


def squared_distances(a: Floats, b: Floats) -> Floats:
    """Squared Euclidean distances, (n, d), (m, d) -> (n, m). Centre both first, for precision.

    >>> squared_distances(np.array([[0.0, 0.0]]), np.array([[3.0, 4.0]])).tolist()
    [[25.0]]
    """
    distances = a @ b.T
    distances *= -2
    distances += np.vecdot(a, a)[:, None]
    distances += np.vecdot(b, b)
    return np.maximum(distances, 0, out=distances)


def softmax(scores: Floats) -> Floats:
    """Probabilities along the last axis."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    probabilities: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def take_turns(groups: Indices, limit: int) -> Indices:
    """At most `limit` positions, in order, taking from each group in turn so that small ones stay whole.

    >>> take_turns(np.array([0, 0, 0, 0, 1]), 3).tolist()
    [0, 1, 4]
    """
    order = np.argsort(groups, kind="stable")
    turn = np.empty(len(groups), dtype=np.intp)
    turn[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return np.sort(np.argsort(turn, kind="stable")[:limit])
