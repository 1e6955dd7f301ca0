"""How far an image's light, focus and texture are from those of a familiar scene."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from budwood.core.taps import Floats, Indices, project

RANK = 160
LEAST_SPREAD = 0.01  # early taps have no units; a steadier channel than this is not trusted to stay so
FOLDS = 16


@dataclass(frozen=True, slots=True)
class Scene:
    """A Gaussian over early taps, with a low-rank covariance. After Lee et al. 2018, arXiv:1807.03888."""

    mean: Floats  # (e,)
    scale: Floats  # (e,), in units of the spread that the axes leave unexplained
    axes: Floats  # (rank, e), each scaled by the root of the share of distance that it excuses

    @classmethod
    def fit(cls, early: Floats) -> Self:
        count, width = early.shape
        mean, spread = early.mean(axis=0), np.sqrt(early.var(axis=0) + LEAST_SPREAD**2)
        standard = ((early - mean) / spread).astype(np.float64)
        rank = min(RANK, count - 1)
        wide = count <= width  # then the smaller product has the same eigenvalues
        variances, columns = np.linalg.eigh((standard @ standard.T if wide else standard.T @ standard) / count)
        variances, axes = np.maximum(variances[::-1], 1e-12), columns.T[::-1][:rank]
        if wide:
            axes = axes @ standard / np.sqrt(count * variances[:rank, None])
        shrinkage = 0.005 + 2 / count
        rest = variances[rank:].sum() / (width - rank) + shrinkage
        excused = np.sqrt(np.maximum(1 - rest / (variances[:rank] + shrinkage), 0))
        scale, axes = spread * np.sqrt(rest), axes * excused[:, None]
        return cls(mean, scale.astype(np.float32), axes.astype(np.float32, order="C"))

    def score(self, early: Floats) -> Floats:
        """Log of one plus the squared Mahalanobis distance, (n, e) -> (n,). Higher is stranger."""
        standard = (early - self.mean) / self.scale
        along = project(standard, self.axes)
        scores: Floats = np.log1p(np.maximum(np.vecdot(standard, standard) - np.vecdot(along, along), 0))
        return scores

    def departure(self, early: Floats) -> tuple[Floats, Floats]:
        """How far and which way each image lies from the scene, (n, e) -> (n,), (n, e).

        The first is a channel's typical distance from where the scene's usual variation could put it.
        The second has unit length, in the space where familiar images spread evenly.
        """
        standard = (early - self.mean) / self.scale
        along = project(standard, self.axes)
        rest = (standard - np.einsum("nr,re->ne", along, self.axes)) * self.scale
        roots = np.sqrt(np.maximum(1 - np.vecdot(self.axes, self.axes), 0))
        whitened = standard - np.einsum("nr,re->ne", along / (1 + roots), self.axes)
        lengths = np.sqrt(np.vecdot(whitened, whitened))[:, None] + 1e-9
        return np.sqrt(np.vecdot(rest, rest) / early.shape[1]), whitened / lengths


def held_out_scene_scores(early: Floats, groups: Indices) -> Floats:
    """Each image's score under a scene fitted without its group. It needs two groups or more."""
    folds = np.unique(groups, return_inverse=True)[1] % (FOLDS if len(early) < 700 else FOLDS // 2)
    scores = np.empty(len(early))
    for fold in np.unique(folds):
        scores[folds == fold] = Scene.fit(early[folds != fold]).score(early[folds == fold])
    return scores
