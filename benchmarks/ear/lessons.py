"""Experts fitted straight from taps, for the tables that swap one of their steps or train the encoder."""

import functools

import numpy as np
import torch

from benchmarks.data import Images
from benchmarks.ear.study import Study
from budwood import Ear
from budwood.core.taps import Floats, Indices, Taps
from budwood.experts.contract import Expert, Lesson, Trainer
from budwood.experts.designs import Space
from budwood.experts.ear import EarExpert, held_out_rows
from budwood.images.decode import decode
from budwood.images.frames import Frame
from budwood.training import tuning
from budwood.training.adaptors import device
from budwood.training.graphs import Tapped
from budwood.training.search import design_and_train

CHUNK = 8  # images


def lesson_of(images: Images, taps: Taps, recipe: Ear, train: Trainer = design_and_train) -> Lesson:
    classes, labels = np.unique(images.labels, return_inverse=True)
    return Lesson(tuple(map(str, classes)), labels, len(labels), taps.__getitem__, recipe=recipe, train=train)


def share_right(classes: tuple[str, ...], answers: Indices, test: Images) -> float:
    return float(np.mean(np.array(classes)[answers] == np.array(test.labels)))


def accuracy_of(expert: Expert, taps: Taps, test: Images) -> float:
    return share_right(expert.classes, expert.judge(taps).probabilities.argmax(axis=1), test)


def size_of(expert: EarExpert) -> dict[str, float]:
    design = expert.adaptors.design
    return {"parameters": design.parameters, "adaptors": len(design.adaptors), "bits": design.bits}


class Tuning:
    """One training set, for each way of tuning the encoder. None of them learns from the held-out fifth."""

    def __init__(self, study: Study, train: Images, seed: int) -> None:
        self.study, self.train, self.seed = study, train, seed
        self.frozen = study.encoder.taps(train)
        self.classes, self.labels = np.unique(train.labels, return_inverse=True)
        self.held = held_out_rows(self.frozen.late, self.labels)
        self._read = functools.cache(lambda path: study.encoder.pixels(decode(Frame(path, path)).picture))

    def pixels(self, rows: Indices) -> np.ndarray:
        """Of the images that are learned from."""
        return np.concatenate([self._read(self.train.paths[row]) for row in np.flatnonzero(~self.held)[rows]])

    def pretrained(self) -> Tapped:
        return tuning.pretrained(self.study.encoder, self.study.plan)

    def through_adaptor(self) -> Tapped:
        """The encoder as `teach --fine-tune` tunes it."""
        tapped, recipe = self.pretrained(), Ear(fine_tune=self.study.scale.fine_tune, seed=self.seed)
        design = Space.of(self.frozen.maps, len(self.classes), recipe).fixed("final")
        tuning.fine_tune(tapped, self.pixels, design, self.frozen[~self.held].maps, self.labels[~self.held], recipe)
        return tapped

    def embed(self, tapped: Tapped, images: Images) -> Taps:
        parts: list[list[Floats]] = []
        for start in range(0, len(images), CHUNK):
            pixels = np.concatenate([self._read(path) for path in images.paths[start : start + CHUNK]])
            with torch.no_grad():
                parts.append([tap.cpu().numpy() for tap in tapped(torch.tensor(pixels, device=device()))])
        return Taps.join(Taps(early, late, tuple(maps)) for early, late, *maps in parts)
