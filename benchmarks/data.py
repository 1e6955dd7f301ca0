"""The public image sets, and their seeded splits."""

import functools
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("BUDWOOD_DATA", Path(__file__).parents[2] / "shared" / "data")).absolute()
SETS = {
    "photo": "pacs/photo",
    "art": "pacs/art_painting",
    "cartoon": "pacs/cartoon",
    "sketch": "pacs/sketch",
    "amazon": "office31/amazon",
    "webcam": "office31/webcam",
    "trash": "trashnet",
}
PACS = ("photo", "art", "cartoon", "sketch")
TASKS = (*PACS, "amazon", "trash")


@dataclass(frozen=True)
class Images:
    """Labelled image files."""

    paths: tuple[str, ...]
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.paths)

    def __add__(self, other: "Images") -> "Images":
        return Images(self.paths + other.paths, self.labels + other.labels)

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels))

    def take(self, rows: Collection[int]) -> "Images":
        return Images(tuple(self.paths[row] for row in rows), tuple(self.labels[row] for row in rows))

    def only(self, classes: Collection[str]) -> "Images":
        return self.take([row for row, label in enumerate(self.labels) if label in classes])

    def shuffled(self, seed: int) -> "Images":
        return self.take(np.random.default_rng(seed).permutation(len(self)))

    def first_of_each(self, count: int) -> tuple["Images", "Images"]:
        """The first `count` images of each class, and the rest, both in their present order."""
        labels = np.array(self.labels)
        first = np.concatenate([np.flatnonzero(labels == label)[:count] for label in self.classes])
        return self.take(np.sort(first)), self.take(np.setdiff1d(np.arange(len(self)), first))

    def split(self, seed: int) -> tuple["Images", "Images"]:
        """Each class shuffled and cut 75/25."""
        random, labels = np.random.default_rng(seed), np.array(self.labels)
        orders = [random.permutation(np.flatnonzero(labels == label)) for label in self.classes]
        cuts = [np.split(order, [round(0.75 * len(order))]) for order in orders]
        train, test = (self.take(np.concatenate(part)) for part in zip(*cuts, strict=True))
        return train, test


@functools.cache
def load_folder(folder: Path) -> Images:
    """The files in a folder of class folders."""
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing. Point BUDWOOD_DATA at the data; docs/benchmarks.md gives its layout.")
    files = sorted(folder.glob("*/*.*"))
    return Images(tuple(map(str, files)), tuple(file.parent.name for file in files))


def load(name: str, tuning: bool = False) -> Images:
    """A set by its short name. For tuning, only the training part of seed 0."""
    images = load_folder(DATA / SETS[name])
    return images.split(0)[0] if tuning else images
