"""Any supported image to an upright 8-bit RGB picture."""

import hashlib
import io
import os
import stat
from dataclasses import dataclass
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from budwood.core.errors import ImageError
from budwood.images.frames import Frame

pillow_heif.register_heif_opener(thumbnails=False)

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF")
MOST_BYTES = 256_000_000
MOST_PIXELS = 80_000_000
KEPT_WHOLE_BYTES = 100_000  # a file up to this size is stored as it is
KEPT_SIDE = 384  # anything else is stored as a JPEG with at most this shorter side


@dataclass(frozen=True, slots=True)
class Kept:
    """An image as the store keeps it."""

    digest: str
    data: bytes


@dataclass(frozen=True, slots=True)
class Decoded:
    """A picture, and enough of its origin to recognise and store it."""

    picture: Image.Image
    file: bytes | None = None

    def digest(self) -> str:
        """What makes two images the same example: equal files, or else equal pixels."""
        return hashlib.sha256(self.file or self.picture.tobytes()).hexdigest()

    def keep(self) -> Kept:
        if self.file and len(self.file) <= KEPT_WHOLE_BYTES:
            return Kept(self.digest(), self.file)
        scale = min(1, KEPT_SIDE / min(self.picture.size))
        width, height = (min(round(side * scale), 16_000) for side in self.picture.size)
        encoded = io.BytesIO()
        self.picture.resize((width, height), Image.Resampling.BILINEAR).save(encoded, "JPEG", quality=92)
        return Kept(self.digest(), encoded.getvalue())


def decode(frame: Frame, side: int = KEPT_SIDE) -> Decoded:
    """Read a frame. A large one may be reduced, but its shorter side stays at `side` or more."""
    image, name = frame.image, frame.source
    if frame.error:
        raise ImageError(frame.error)
    if isinstance(image, str):
        image = _read(image, name)
    if isinstance(image, bytes):
        return Decoded(_from_file(image, name, side), image)
    if isinstance(image, np.ndarray):
        return Decoded(_finish(_from_array(image, name), name, side))
    if isinstance(image, Image.Image):
        _check_size(*image.size, name)
        return Decoded(_finish(ImageOps.exif_transpose(image), name, side))
    return Decoded(image.picture(side))


def _read(path: str, name: str) -> bytes:
    try:
        facts = os.stat(path)
        if not stat.S_ISREG(facts.st_mode):
            raise ImageError(f"{name} is not a file")
        if facts.st_size > MOST_BYTES:
            raise ImageError(f"{name} has {facts.st_size:,} bytes; the limit is {MOST_BYTES:,}")
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        raise ImageError(f"{name} does not exist") from None
    except OSError as error:
        raise ImageError(f"{name} cannot be read: {error.strerror}") from None


def _from_file(data: bytes, name: str, side: int) -> Image.Image:
    if not data:
        raise ImageError(f"{name} is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        _check_size(*image.size, name)
        image.draft(None, (side, side))
        ImageOps.exif_transpose(image, in_place=True)
        return _finish(image, name, side)
    except ImageError:
        raise
    except Image.DecompressionBombError:
        raise ImageError(f"{name} has more pixels than the limit of {MOST_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise ImageError(f"{name} is not a picture in a format that budwood reads") from None
    except Exception as error:  # Pillow's plug-ins raise many types for a damaged file
        if "truncated" in str(error).lower():
            raise ImageError(f"{name} is cut short after {len(data):,} bytes") from None
        raise ImageError(f"{name} is damaged: {' '.join(str(error).split())}") from None


def _check_size(width: int, height: int, name: str) -> None:
    if not width or not height:
        raise ImageError(f"{name} has no pixels")
    if width * height > MOST_PIXELS:
        raise ImageError(f"{name} has {width:,} x {height:,} pixels; the limit is {MOST_PIXELS:,} in all")


def _from_array(array: NDArray[Any], name: str) -> Image.Image:
    shape = array.shape
    if array.ndim == 3 and shape[2] not in (1, 3, 4) and shape[0] in (1, 3, 4):
        array = np.moveaxis(array, 0, 2)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise ImageError(f"{name} has shape {shape}; an image is height x width x RGB")
    _check_size(array.shape[1], array.shape[0], name)
    return Image.fromarray(_eight_bits(array, name))


def _eight_bits(values: NDArray[Any], name: str) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return ((values.astype(np.uint32) + 128) // 257).astype(np.uint8)
    if values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
        return np.asarray(np.rint(values * 255), np.uint8)
    raise ImageError(f"{name} holds {values.dtype} values; give uint8, uint16, or floats from 0 to 1")


def _finish(image: Image.Image, name: str, side: int) -> Image.Image:
    """To RGB on white, and down by a whole factor."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        values = np.asarray(image)
        if image.mode == "I" and values.min() >= 0 and values.max() <= 0xFFFF:
            values = values.astype(np.uint16)
        image = Image.fromarray(_eight_bits(values, name))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    factor = min(image.size) // side
    return image.reduce(factor) if factor > 1 else image
