"""The paper's measures of OOD detection. Scores are higher for stranger images."""

import numpy as np
from sklearn.metrics import roc_auc_score

from budwood.core.taps import Floats


def auroc(familiar: Floats, strange: Floats) -> float:
    return roc_auc_score([0] * len(familiar) + [1] * len(strange), np.concatenate([familiar, strange]))


def macro_f1(familiar: Floats, strange: Floats, thresholds: Floats) -> Floats:
    """Of calling the images above each threshold strange."""
    passed, missed = (np.searchsorted(np.sort(scores), thresholds, side="right") for scores in (familiar, strange))
    caught, mistakes = len(strange) - missed, missed + len(familiar) - passed
    return passed / (2 * passed + mistakes) + caught / (2 * caught + mistakes)


def detection(familiar: Floats, strange: Floats, threshold: float) -> dict[str, float]:
    """`threshold` was fixed without the test images. The paper's macro-F1 takes the best one on them."""
    return {
        "AUROC": auroc(familiar, strange),
        "macro-F1": macro_f1(familiar, strange, np.concatenate([familiar, strange])).max(),
        "macro-F1, fixed threshold": macro_f1(familiar, strange, np.array([threshold]))[0],
        **{
            f"TNR at {rate}%": np.mean(strange > np.percentile(familiar, rate, method="inverted_cdf"))
            for rate in (95, 90)
        },
    }
