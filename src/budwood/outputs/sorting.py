"""Copying files into a folder for each class."""

import filecmp
import itertools
import re
import shutil
from pathlib import Path


def folder_name(label: str) -> str:
    """A class name as one harmless path component. Different names stay different.

    >>> folder_name("ripe"), folder_name("../a/b"), folder_name("50% off")
    ('ripe', '%2E.%2Fa%2Fb', '50% off')
    """
    unsafe = r'[/\\:*?"<>|\x00-\x1f]|^\.|\.$|%(?=[0-9A-F]{2})'
    return re.sub(unsafe, lambda found: f"%{ord(found[0]):02X}", label)


def sort_into(folder: Path, file: Path, label: str) -> None:
    """Copy a file to its class's folder. Nothing is overwritten, and a second run copies nothing twice."""
    place = folder / folder_name(label)
    place.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        target = place / (file.name if number == 1 else f"{file.stem}-{number}{file.suffix}")
        if not target.exists():
            shutil.copy2(file, target)
            return
        if filecmp.cmp(file, target, shallow=False):
            return
