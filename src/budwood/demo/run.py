"""Runs the line past a model that learns and a copy that does not."""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from budwood.core.errors import InputError
from budwood.core.pipeline import overlapped
from budwood.core.values import Prediction, Progress
from budwood.demo.line import PHASES, USUAL, render
from budwood.model import Model

TAUGHT = 10  # images a class
FRAMES = sum(phase.frames for phase in PHASES)
STEPS = 3 * FRAMES  # rendered, predicted by the frozen model, watched


@dataclass(frozen=True, slots=True)
class PhaseResult:
    title: str
    frames: range
    accuracy: float
    frozen_accuracy: float
    alarms: int
    questions: int


@dataclass
class Result:
    right: list[bool] = field(default_factory=list)
    frozen_right: list[bool] = field(default_factory=list)
    alarms: list[int] = field(default_factory=list)
    questions: list[int] = field(default_factory=list)  # the frame at which each was put
    samples: list[list[tuple[str, Image.Image]]] = field(default_factory=list)  # labelled, for each phase

    def phases(self) -> Iterator[PhaseResult]:
        ends = itertools.accumulate(phase.frames for phase in PHASES)
        for phase, end in zip(PHASES, ends, strict=True):
            frames = range(end - phase.frames, end)
            scores = [float(np.mean(right[frames.start : end])) for right in (self.right, self.frozen_right)]
            alarms, questions = (sum(frame in frames for frame in at) for at in (self.alarms, self.questions))
            yield PhaseResult(phase.title, frames, scores[0], scores[1], alarms, questions)


def write_line(folder: Path, seed: int, progress: Progress, frames: int = FRAMES) -> list[tuple[str, str]]:
    """Write class folders in `photos/`, and the stream in `frames/` with its labels in `recording.csv`."""
    random = np.random.default_rng(seed)
    shots = [
        (phase, str(random.choice(list(phase.shares), p=list(phase.shares.values()))))
        for phase in PHASES
        for _ in range(phase.frames)
    ]
    jobs = [(f"frames/{number:04}.jpg", label, phase.condition) for number, (phase, label) in enumerate(shots[:frames])]
    recording = [(path, label) for path, label, _ in jobs]
    jobs += [(f"photos/{label}/{number}.jpg", label, "daylight") for label in USUAL for number in range(TAUGHT)]

    def shoot(number: int) -> None:
        path, label, condition = jobs[number]
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        render(label, condition, np.random.default_rng([seed, number + 1])).save(folder / path, quality=90)

    for done, _ in enumerate(overlapped(shoot, range(len(jobs)))):
        progress(min(done, FRAMES))
    with (folder / "recording.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("path", "label"), *recording])
    return recording


def run(keep: Path | None, encoder: str | None, seed: int, progress: Progress) -> Result:
    if keep is not None and keep.exists() and any(keep.iterdir()):
        raise InputError(f"{keep} is not empty; give a new folder to keep the demo's files in.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        model = Model(folder / "model", encoder)
        model.encoder.load()
        recording, result = write_line(folder, seed, progress), Result()
        model.teach(folder / "photos")
        for (_, label), answer in zip(recording, model.predictions(folder / "recording.csv"), strict=True):
            result.frozen_right.append(isinstance(answer, Prediction) and answer.label == label)
            progress(FRAMES + len(result.frozen_right))
        for event in model.watch(folder / "recording.csv", replay=True):
            if event.prediction:
                result.right.append(event.prediction.label == recording[event.frame][1])
                progress(2 * FRAMES + len(result.right))
            elif event.kind in ("change", "question"):
                (result.alarms if event.change else result.questions).append(event.frame)
        for phase, plan in zip(result.phases(), PHASES, strict=True):
            paths = {label: path for path, label in recording[phase.frames.start : phase.frames.stop]}
            result.samples.append([(label, Image.open(folder / paths[label]).convert("RGB")) for label in plan.shown])
        return result
