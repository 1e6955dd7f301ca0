"""Whether new examples extend an expert or need a new one."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from budwood.core.names import fold
from budwood.core.taps import Taps
from budwood.routing.panel import Panel

USUAL_SURPRISE = 2.0  # the median is 0.7 on familiar images, and 4 or so in a new condition
NEW_SCENE_SURPRISE = 3.0


def place(panel: Panel, taps: Taps, labels: Sequence[str], candidates: Collection[str]) -> str | None:
    """The candidate that these examples extend, or None if they are a new situation.

    Examples of classes that an expert knows tell best: if it finds those familiar, the scene is its
    own, and any new classes among them join it. With only new classes, the scene's look decides. One
    new class is never a situation by itself, since a new part changes the look of a fixed camera too.
    """
    by_class, by_scene = {}, {}
    for name in candidates:
        expert = panel.experts[name]
        judgement, known = expert.judge(taps), np.isin(labels, expert.classes)
        by_scene[name] = np.median(judgement.scene_surprise)
        if known.any():
            by_class[name] = np.median(judgement.surprise[known]) - USUAL_SURPRISE - 2 / np.sqrt(known.sum())
    if by_class:
        best = min(by_class, key=by_class.__getitem__)
        return best if by_class[best] < 0 else None
    if not by_scene:
        return None
    best = min(by_scene, key=by_scene.__getitem__)
    return best if by_scene[best] < NEW_SCENE_SURPRISE or len(set(labels)) == 1 else None


def fresh_name(taken: Collection[str]) -> str:
    """A name for a new expert.

    >>> fresh_name([]), fresh_name(["night"]), fresh_name(["scene-2"])
    ('scene-1', 'scene-2', 'scene-3')
    """
    folded = set(map(fold, taken))
    return next(
        name for number in itertools.count(len(taken) + 1) if (name := f"scene-{number}") not in folded
    )
