"""The paper's OOD baselines. Each is fitted on familiar images alone, and scores stranger ones higher."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM
from torch import Tensor

from budwood.core.taps import Floats, Indices

ORDERS = 10
FUSED_WIDTH = 10_000
GUARD = 1e-6


def classic(features: Floats, seed: int) -> dict[str, Callable[[Floats], Floats]]:
    """Five detectors with scikit-learn's defaults, on the features before the classifier."""
    varying = features.std(axis=0) > 0
    width = min(np.linalg.matrix_rank(features[:, varying]), len(features) // 2)
    with warnings.catch_warnings(action="ignore"):  # dead units make the covariances singular
        axes = PCA(width, random_state=seed).fit(features[:, varying])
        robust = MinCovDet(random_state=seed).fit(axes.transform(features[:, varying]))
    machine, forest = OneClassSVM().fit(features), IsolationForest(random_state=seed).fit(features)
    neighbours = LocalOutlierFactor(min(20, len(features) - 1), novelty=True).fit(features)
    return {
        "oc-svm": lambda rows: -machine.score_samples(rows),
        "empirical_cov": EmpiricalCovariance().fit(features).mahalanobis,
        "robust_cov": lambda rows: robust.mahalanobis(axes.transform(rows[:, varying])),
        "lof": lambda rows: -neighbours.score_samples(rows),
        "isof": lambda rows: -forest.score_samples(rows),
    }


def gram_sums(maps: Tensor) -> Floats:
    """The signed p-th roots of the row sums of each order's Gram matrix, (n, c, h, w) -> (n, orders * c)."""
    values = maps.flatten(2).contiguous().double()
    power, roots = torch.ones_like(values), []
    for order in range(1, ORDERS + 1):
        power *= values
        sums = (power @ power.sum(1)[:, :, None])[:, :, 0]
        roots.append(sums.sign() * sums.abs() ** (1 / order))
    return torch.cat(roots, 1).float().cpu().numpy()


class Gram:
    """Sastry and Oore: how far each layer's `gram_sums` lie outside their range for the predicted class."""

    def __init__(self, layers: list[Floats], probabilities: Floats) -> None:
        predicted = probabilities.argmax(axis=1)
        members = [predicted == label for label in range(probabilities.shape[1])]
        members = [rows if rows.any() else ~rows for rows in members]  # a class never predicted takes all images
        self._ranges = [
            [np.stack([extreme(layer[rows], axis=0) for rows in members]) for extreme in (np.min, np.max)]
            for layer in layers
        ]

    def deviations(self, layers: list[Floats], probabilities: Floats) -> Floats:
        """(n, layers). The score is their sum, each over its mean on held-out familiar images."""
        predicted, columns = probabilities.argmax(axis=1), []
        for layer, (least, most) in zip(layers, self._ranges, strict=True):
            low, high = least[predicted], most[predicted]
            below = np.maximum(low - layer, 0) / (np.abs(low) + GUARD)
            above = np.maximum(layer - high, 0) / (np.abs(high) + GUARD)
            columns.append((below + above).sum(axis=1))
        return np.stack(columns, axis=1) / probabilities.max(axis=1, keepdims=True)


class Fusion:
    """Wilson et al.: the smallest angle to a class's sum of randomly projected, max-pooled layers."""

    def __init__(self, peaks: list[Floats], means: Floats, labels: Indices, seed: int) -> None:
        """`peaks` holds each layer's (n, channels), and `means` each layer's mean activation."""
        random, self._means = np.random.default_rng(seed), means
        shapes = ((FUSED_WIDTH, layer.shape[1]) for layer in peaks)
        self._projections = [np.linalg.qr(random.standard_normal(shape, np.float32))[0].T for shape in shapes]
        fused = self._fuse(peaks)
        self._classes = _unit(np.stack([fused[labels == label].sum(axis=0) for label in np.unique(labels)]))

    def _fuse(self, peaks: list[Floats]) -> Floats:
        return sum((p - mean) @ matrix for p, mean, matrix in zip(peaks, self._means, self._projections, strict=True))

    def score(self, peaks: list[Floats]) -> Floats:
        return np.arccos((_unit(self._fuse(peaks)) @ self._classes.T).max(axis=1).clip(-1, 1))


def _unit(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
