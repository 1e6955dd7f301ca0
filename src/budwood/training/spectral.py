"""EAR's zero-shot score of a design (equations 9 and 10), from the features of untrained adaptors."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.linalg import qr
from scipy.special import gammaln, xlogy

from budwood.core.taps import Floats, Indices, squared_distances

NEIGHBOURS = 2
STRICTNESS = 3
LOOSE = 0.1  # an eigenvalue below this stands for a cluster
SIZE_WEIGHT = 3e-6
REDUNDANCY_WEIGHT = 5


def spectrum(features: Floats) -> tuple[float, Indices | None]:
    """The expressivity of (n, d) features, and their clusters if there are two or more.

    Both come from the normalised Laplacian of the graph that joins each image to its two nearest.

    >>> triples = np.array([[0.0], [1], [2], [50], [51], [52]])
    >>> expressivity, clusters = spectrum(triples)
    >>> round(expressivity, 6), len(set(clusters[:3])), len(set(clusters))
    (2.0, 1, 2)
    """
    centred = (features - features.mean(axis=0)).astype(np.float64)
    distances = squared_distances(centred, centred)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(features) - 1)]
    graph = np.zeros_like(distances)
    np.put_along_axis(graph, nearest, 0.5, axis=1)
    graph += graph.T
    roots = np.sqrt(graph.sum(axis=1))[:, None]
    values, vectors = np.linalg.eigh(np.eye(len(graph)) - graph / roots / roots.T)
    expressivity = float((np.maximum(1 - values, 0) ** STRICTNESS).sum())
    loose = vectors[:, values < LOOSE] / roots
    return expressivity, _cluster(loose) if loose.shape[1] > 1 else None


def _cluster(vectors: Floats) -> Indices:
    """Damle, Minden and Ying's assignment: turn the eigenvectors so that each pivot image lies along one axis."""
    pivots = qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    left, _, right = np.linalg.svd(vectors[pivots].T)
    clusters: Indices = np.abs(vectors @ left @ right).argmax(axis=1)
    return clusters


def adjusted_mutual_information(first: Indices, second: Indices) -> float:
    """1 for equal clusterings and about 0 for unrelated ones, as scikit-learn's `adjusted_mutual_info_score`.

    That function's checks of its input would take half of the time to score a design.
    """
    total = len(first)
    table = np.zeros((first.max() + 1, second.max() + 1), dtype=np.intp)
    np.add.at(table, (first, second), 1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    a, b = table.sum(axis=1, keepdims=True), table.sum(axis=0, keepdims=True)

    def information(shared: Indices) -> Floats:
        terms: Floats = xlogy(shared / total, total * shared / (a * b))
        return terms

    # By chance alone, the number of images that two clusters share is hypergeometric.
    shared = np.arange(1, min(a.max(), b.max()) + 1)[:, None, None]
    cells = np.stack(np.broadcast_arrays(shared, a - shared, b - shared, total - a - b + shared))
    factorials = gammaln(np.arange(total + 1) + 1)
    margins = factorials[a] + factorials[total - a] + factorials[b] + factorials[total - b] - factorials[total]
    possible = (cells >= 0).all(axis=0)
    chances = np.exp(np.where(possible, margins - factorials[cells.clip(0, total)].sum(axis=0), -np.inf))
    expected = (chances * information(shared)).sum()
    entropy = -sum(xlogy(sizes / total, sizes / total).sum() for sizes in (a, b)) / 2
    return float((information(table).sum() - expected) / max(entropy - expected, 1e-12))


def spectral_score(features: Sequence[Floats], parameters: int) -> float:
    """Higher is better. Size and redundancy are subtracted, where the paper's equation 10 prints them as added."""
    spectra = [spectrum(rows) for rows in features]
    pairs = itertools.combinations([clusters for _, clusters in spectra if clusters is not None], 2)
    redundancy = sum(max(adjusted_mutual_information(a, b), 0) for a, b in pairs)
    return sum(value for value, _ in spectra) - SIZE_WEIGHT * parameters - REDUNDANCY_WEIGHT * redundancy
