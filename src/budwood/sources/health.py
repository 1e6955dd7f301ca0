"""Telling a working camera from a black or frozen one."""

from PIL.Image import Image

from budwood.sources.motion import Sketch, changed, sketch
from budwood.sources.values import Notice, Shot

BLACK = 20  # of 255; no part of a black picture is brighter
FROZEN_AFTER = 30.0  # seconds


def is_black(seen: Sketch) -> bool:
    return bool(seen.max() <= BLACK)


class Health:
    """Judges whole pictures, so that a dark crop or a large mask is not taken for a fault."""

    def __init__(self) -> None:
        self._unmoved: tuple[Sketch, float] | None = None  # what has been in view, and since when

    def judge(self, shot: Shot, picture: Image) -> Notice:
        seen = sketch(picture)
        if self._unmoved is None or changed(seen, self._unmoved[0]):
            self._unmoved = seen, shot.time
        if is_black(seen):
            return Notice("black", f"{shot.source} is black")
        if min(shot.repeated, shot.time - self._unmoved[1]) >= FROZEN_AFTER:
            return Notice("frozen", f"{shot.source} has sent the very same picture for {FROZEN_AFTER:g} seconds")
        return Notice("live", f"{shot.source} is live")
