"""A long watch on one core, with change after change: memory, open files, disk, writes and frame rate. It needs Linux.

The demo's parts pass in twelve situations, in a seeded order, and each stays for one to five frames.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

import budwood
from benchmarks.crowds import spoil
from budwood.demo.line import USUAL, render

SITUATIONS, PARTS = 12, 200
BUDGETS = {"max_experts": 8, "memory_mb": 32, "disk_mb": 100}
MOST_MEMORY = 512  # megabytes


@dataclass(frozen=True)
class Stretch:
    """What held at the end of some frames, and what happened in them."""

    frames: int
    rate: float  # frames a second of processor time, which includes making them
    accuracy: float
    alarms: int
    answers: int
    experts: int
    peak_mb: float
    files: int
    disk_mb: float
    written_mb: float


def own_figure(file: str, field: str) -> int:
    return int(Path("/proc/self", file).read_text().split(f"{field}:")[1].split()[0])


def soak(folder: Path, frames: int, visit: int, stretches: int, **budgets: int) -> Iterator[Stretch]:
    random = np.random.default_rng(0)
    names = [str(name) for name in random.choice(list(USUAL), 40 + PARTS)]
    pictures, labels = [render(name, "daylight", random).resize((192, 192)) for name in names], []

    def stream() -> Iterator[Image.Image]:
        while True:
            situation, end = int(random.integers(SITUATIONS)), len(labels) + visit
            while len(labels) < end:
                part, held = random.integers(40, len(names)), int(random.integers(1, 6))
                labels.extend([names[part]] * held)
                yield from [spoil(pictures[part], situation, random)] * held

    model = budwood.open(folder)
    model.teach(pictures[:40], names[:40])
    events = model.watch(
        itertools.islice(stream(), frames), oracle=lambda asked: [labels[q.frame] for q in asked], **budgets
    )
    tally, start, written = Counter[str](), time.process_time(), own_figure("io", "wchar")
    for event in events:
        tally[event.kind] += 1
        tally["right"] += bool(event.prediction and event.prediction.label == labels[event.frame])
        if event.prediction and (event.frame + 1) % (frames // stretches) == 0:
            seen, before, written = tally["prediction"], written, own_figure("io", "wchar")
            happened = seen / (time.process_time() - start), tally["right"] / seen, tally["change"], tally["question"]
            held = len(model.panel().experts), own_figure("status", "VmHWM") / 1000, len(os.listdir("/proc/self/fd"))
            disk = sum(file.stat().st_size for file in folder.iterdir())
            yield Stretch(event.frame + 1, *happened, *held, disk / 1e6, (written - before) / 1e6)
            tally, start = Counter(), time.process_time()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--frames", type=int, default=200_000)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Frames | A second | Right | Alarms | Answers | Experts | Peak MB | Open files | MB on disk | MB written |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for stretch in soak(Path(folder), parser.parse_args().frames, 4000, 10, **BUDGETS):
            cells = (format(value, ".3f" if name == "accuracy" else ",.0f") for name, value in vars(stretch).items())
            print(f"| {' | '.join(cells)} |", flush=True)
    if stretch.peak_mb > MOST_MEMORY:
        raise SystemExit(f"It took more than {MOST_MEMORY} MB.")


if __name__ == "__main__":
    main()
