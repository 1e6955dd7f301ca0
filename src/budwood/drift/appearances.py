"""One thing in front of the camera is one piece of evidence, however many frames it stays for."""

import math
from dataclasses import dataclass

import numpy as np

from budwood.core.taps import Floats
from budwood.drift.repeats import Repeat

WHOLE_SCENE = 0.11  # in early taps; a thing that passes a fixed camera moves them less, and dusk more
SUDDEN = 0.04  # so does a passing thing in one frame; a scene that moves so at a stroke has changed too
STROKE = 0.1  # likewise from the frame before, for a change that comes while a passing thing is in view
JUMP = 0.8  # of the distance to the nearest example: a step this long is to another thing
ORDINARY = 1.5  # the surprise below which a frame speaks for "nothing has changed"
LINGERING = 12  # frames
COPY_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class Appearance:
    number: int
    age: int  # frames before this one
    weight: float  # of this frame, in the alarm


class Appearances:
    """An appearance lasts until the picture jumps, or turns from familiar to strange."""

    def __init__(self) -> None:
        self._number, self._age, self._ordinary = 0, 0, True
        self._moved, self._sudden = math.inf, False
        self._early: dict[str, Floats] = {}  # of the frame before, by the variant of the encoder that saw it

    def stroke(self, early: Floats, variant: str) -> bool:
        """Whether the whole picture has changed since the last frame. `early` is (e,)."""
        before, self._early = self._early.get(variant), {variant: early}
        return before is not None and bool(np.linalg.norm(early - before) > STROKE * math.sqrt(len(early)))

    def update(
        self, repeat: Repeat, surprise: float, nearest: float | None, moved: float | None, *, stroke: bool
    ) -> Appearance:
        """`nearest` is the frame's distance from the examples and `moved` from their scene, if the expert tells."""
        ordinary = surprise < ORDINARY
        jumped = repeat.distinct and not repeat.follows and repeat.step > JUMP * (nearest or 0)
        if jumped or (self._ordinary and not ordinary):
            self._number, self._age = self._number + 1, 0
        else:
            self._age += 1
        moved = math.inf if moved is None else moved
        self._sudden = not ordinary and (self._sudden or stroke or moved > self._moved + SUDDEN)
        self._ordinary, self._moved, whole = ordinary, moved, self._sudden or moved > WHOLE_SCENE
        if repeat.distinct and (jumped or whole or ordinary):
            return Appearance(self._number, self._age, 1.0)
        counts = ordinary or (whole and self._age >= LINGERING)  # so that a still scene going dark is noticed
        return Appearance(self._number, self._age, COPY_WEIGHT * counts)
