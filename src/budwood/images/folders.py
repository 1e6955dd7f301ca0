"""Picture and video files in folders."""

import os
import re
from collections.abc import Iterator

from budwood.core.errors import InputError

PICTURES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp gif ppm pgm pnm webp tif tiff avif heic heif".split()  # noqa: SIM905
)
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ts", ".mts", ".h264")
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def _natural(entry: os.DirEntry[str]) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", entry.name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], entry.name


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            visible = [e for e in found if not e.name.startswith(".") and e.name not in SYSTEM_FOLDERS]
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}.") from None
    return sorted(visible, key=_natural)


def _files(folder: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that is being listed
        return
    for entry in _entries(folder):
        if os.path.isdir(entry):
            yield from _files(entry.path, above | {real})
        elif entry.name.lower().endswith(PICTURES + VIDEOS):
            yield entry.path


def folder_files(folder: str) -> Iterator[tuple[str, str | None]]:
    """Each file at any depth, with the name of the sub-folder that it is in. `2.jpg` precedes `10.jpg`."""
    for path in _files(folder, frozenset()):
        first, separator, _ = path[len(folder) :].lstrip(os.sep).partition(os.sep)
        yield path, first if separator else None


def refuse_splits(folder: str) -> None:
    """A data set's `train` and `val` folders are not two classes."""
    inner = [entry for entry in _entries(folder) if os.path.isdir(entry)]
    splits = [e for e in inner if e.name.lower() in SPLITS and any(map(os.path.isdir, _entries(e.path)))]
    if splits and (len(splits) == len(inner) or any(e.name.lower().startswith("train") for e in splits)):
        raise InputError(
            f"{folder} is split into {', '.join(entry.name for entry in splits)}, which are not classes. "
            f"Give one of them, such as {splits[0].path}."
        )
