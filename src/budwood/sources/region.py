"""Privacy masks and the crop region."""

import math
from collections.abc import Iterable

from PIL.Image import Image

from budwood.core.config import Box
from budwood.images.decode import KEPT_SIDE

WHOLE: Box = (0, 0, 1, 1)


def side_for(crop: Box) -> int:
    """The shorter side that a whole picture needs, for its crop to be as sharp as the store keeps images."""
    return math.ceil(KEPT_SIDE / max(min(crop[2] - crop[0], crop[3] - crop[1]), 0.01))


def pixels_of(box: Box, picture: Image) -> tuple[int, int, int, int]:
    """Every pixel that the box touches."""
    width, height = picture.size
    return int(box[0] * width), int(box[1] * height), math.ceil(box[2] * width), math.ceil(box[3] * height)


def masked(picture: Image, masks: Iterable[Box]) -> Image:
    """A copy with the masks painted black, and without metadata, where a thumbnail could show what they hide."""
    result = picture.copy()
    result.info = {}
    for mask in masks:
        left, top, right, bottom = pixels_of(mask, picture)
        result.paste((0, 0, 0), (left - 1, top - 1, right + 1, bottom + 1))  # scaling blends in a pixel's neighbours
    return result
