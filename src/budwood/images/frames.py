"""One image on its way in, not yet decoded."""

import contextlib
import os
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from budwood.core.pipeline import BATCH

PathLike = str | os.PathLike[str]
ImageLike = PathLike | bytes | Image | NDArray[Any]


class Still(Protocol):
    """A video frame that has yet to be converted."""

    def picture(self, side: int) -> Image:
        """Upright RGB, reduced if the shorter side is above `side`."""


@dataclass(frozen=True, slots=True)
class Frame:
    """An image with what its source says about it. With `error` set, there is nothing to read."""

    source: str
    image: str | bytes | Image | NDArray[Any] | Still = b""
    label: str | None = None
    task: str | None = None
    video_frame: int | None = None
    error: str | None = None
    time: float | None = None  # of capture, in seconds since the epoch; only a live source sets it


def weight(frame: Frame) -> int:
    """Its share of a batch, by its size: small frames travel together, and large ones alone."""
    image, size = frame.image, 2_000_000  # a video frame
    if isinstance(image, str):
        with contextlib.suppress(OSError):
            size = os.path.getsize(image)
    elif isinstance(image, Image):
        size = 4 * image.width * image.height
    elif isinstance(image, np.ndarray):
        size = image.nbytes
    elif isinstance(image, bytes):
        size = len(image)
    return min(1 + size // 500_000, BATCH)
