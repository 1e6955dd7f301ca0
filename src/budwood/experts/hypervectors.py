"""Binary hypervectors: codes, bundling and Hamming distance (EAR, algorithm 1 and equations 1 to 4)."""

import numpy as np
from numpy.typing import NDArray

from budwood.core.taps import Floats, Mask

LEAST_BITS = 63

Packed = NDArray[np.uint8]


def code_length(adaptors: int, classes: int) -> int:
    """The fewest bits that give each pair of an adaptor and a class its own code.

    >>> code_length(1, 7), code_length(7, 16), code_length(7, 31)
    (63, 127, 255)
    """
    return max(LEAST_BITS, (1 << (adaptors * classes).bit_length()) - 1)


def hadamard_codes(adaptors: int, classes: int, seed: int) -> Mask:
    """The targets, (adaptors, classes, bits). Any two differ in exactly (bits + 1) / 2 places."""
    from scipy.linalg import hadamard  # SciPy is slow to import, and predicting needs none

    rows = hadamard(code_length(adaptors, classes) + 1)[1:, 1:] > 0
    codes: Mask = np.random.default_rng(seed).permutation(rows)[: adaptors * classes]
    return codes.reshape(adaptors, classes, -1)


def bundle(vectors: Floats | Mask) -> Mask:
    """The strict majority along the first axis; a tie gives 0.

    >>> bundle(np.array([[1, 1, 0], [1, 0, 0]])).tolist()
    [True, False, False]
    """
    majority: Mask = vectors.mean(axis=0) > 0.5
    return majority


def majority_chance(chances: Floats) -> Floats:
    """For each bit, the chance that bundling one draw from each adaptor gives 1: (adaptors, bits) -> (bits,).

    >>> majority_chance(np.array([[0.5], [0.5], [1.0]])).tolist()
    [0.75]
    """
    ones = np.zeros((len(chances) + 1, chances.shape[1]))  # the distribution of the number of ones so far
    ones[0] = 1
    for chance in chances:
        moved = ones[:-1] * chance
        ones[:-1] -= moved
        ones[1:] += moved
    more_than_half: Floats = ones[len(chances) // 2 + 1 :].sum(axis=0)
    return more_than_half


def hamming(vectors: Packed, prototypes: Packed) -> Floats:
    """Distances between packed vectors, (n, bytes), (classes, bytes) -> (n, classes).

    >>> hamming(np.packbits([[1, 0, 1]], axis=1), np.packbits([[1, 0, 1], [0, 1, 1]], axis=1)).tolist()
    [[0.0, 2.0]]
    """
    distances: Floats = np.bitwise_count(vectors[:, None] ^ prototypes).sum(axis=2, dtype=np.float64)
    return distances


def expected_hamming(chances: Floats, prototypes: Packed) -> Floats:
    """The mean of `hamming` over draws of each bit, (n, bits), (classes, bytes) -> (n, classes)."""
    bits = np.unpackbits(prototypes, axis=1, count=chances.shape[1])
    return np.stack([np.abs(row - bits).sum(axis=1) for row in chances])
