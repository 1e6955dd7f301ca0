"""The six-task stream. `python -m benchmarks.streams FOLDER` writes it as tables for `budwood watch --replay`."""

import argparse
import csv
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.data import TASKS, Images, load


@dataclass(frozen=True)
class Stream:
    taught: Images  # ten a class of photo
    frames: Images
    tasks: tuple[str, ...]  # of each frame


def six_task_stream(seed: int, tuning: bool = False) -> Stream:
    """Every task twice, photo first, never the same task twice running, with unseen images at each visit."""
    visit = 590 if tuning else 800
    pools = {name: load(name, tuning).shuffled(seed) for name in TASKS}
    taught, pools["photo"] = pools["photo"].first_of_each(10)
    random = np.random.default_rng(seed)
    while True:
        order = ["photo", *map(str, random.permutation([*TASKS, *TASKS[1:]]))]
        if all(a != b for a, b in itertools.pairwise(order)):
            break
    frames = Images((), ())
    for place, task in enumerate(order):
        start = visit * order[:place].count(task)
        frames += pools[task].take(range(start, start + visit))
    return Stream(taught, frames, tuple(task for task in order for _ in range(visit)))


def write_table(file: Path, images: Images) -> None:
    with file.open("w", newline="") as opened:
        csv.writer(opened).writerows([("path", "label"), *zip(images.paths, images.labels, strict=True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    stream = six_task_stream(options.seed)
    write_table(options.folder / "teach.csv", stream.taught)
    write_table(options.folder / "stream.csv", stream.frames)
