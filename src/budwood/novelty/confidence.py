"""Calibration of class scores into probabilities."""

import numpy as np

from budwood.core.taps import Floats, Indices

USUAL_SHARPNESS = 9.0  # of ridge scores, which are near 1 for the right class and 0 for the others


def fit_sharpness(held_out: Floats, truth: Indices) -> float:
    """The factor that makes `softmax(factor * scores)` likeliest on held-out scores (n, c) with classes (n,).

    After Guo et al. 2017, arXiv:1706.04599. A log-normal prior keeps it finite when few images are
    held out, or all of them are right.
    """
    candidates = USUAL_SHARPNESS * np.exp(np.linspace(-2, 1.5, 71))
    behind = held_out - held_out.max(axis=1, keepdims=True)
    right = behind[np.arange(len(truth)), truth].sum()
    losses = [np.log(np.exp(factor * behind).sum(axis=1)).sum() - factor * right for factor in candidates]
    return float(candidates[np.argmin(losses + 2 * np.log(candidates / USUAL_SHARPNESS) ** 2)])
