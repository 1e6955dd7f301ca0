"""What the accuracy benchmarks share: options, throwaway models, remembered taps and tables."""

import argparse
import contextlib
import functools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import budwood
from benchmarks import data
from budwood.core.taps import Taps
from budwood.core.variants import PLAIN, Variant
from budwood.encoders.encoder import Encoder, Share, Sighting
from budwood.images.decode import decode
from budwood.images.frames import Frame

RESULTS = Path(__file__).with_name("results")


class RememberingEncoder(Encoder):
    """The shipped encoder, which embeds each data file once and keeps the taps on disk. Never used for timing."""

    @functools.cached_property
    def known(self) -> dict[str, Taps]:
        return {}

    def remember(self, name: str, paths: Sequence[str]) -> None:
        file = RESULTS / f"taps-{self.identity}-{name}.safetensors"
        if not file.exists():
            taps = Taps.join(seen.taps for seen in self.see_all(Frame(path, path) for path in paths))
            save_file({"early": taps.early, "late": taps.late}, file.with_suffix(".part"))
            file.with_suffix(".part").replace(file)
        taps = Taps(**load_file(file))
        self.known.update({path: taps[row : row + 1] for row, path in enumerate(paths)})

    def see_many(
        self, frames: Sequence[Frame], variant: Variant = PLAIN, share: Share | None = None
    ) -> list[Sighting | budwood.Unreadable]:
        if variant:
            return Encoder.see_many(self, frames, variant, share)
        return [self._remembered(frame) or Encoder.see_many(self, [frame])[0] for frame in frames]

    def _remembered(self, frame: Frame) -> Sighting | None:
        if isinstance(frame.image, str) and frame.image in self.known:
            keep = functools.cache(lambda: decode(frame).keep())
            taps = self.known[frame.image].looking(lambda variant: self.embed_kept(keep(), variant))
            return Sighting(frame, taps, keep)
        return None


class Bench:
    """One run of one table."""

    def __init__(self, name: str, description: str, seeds: int, parts: Sequence[str] = ()) -> None:
        parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
        parser.add_argument("--encoder", default="fast")
        parser.add_argument("--seeds", type=int, default=seeds)
        parser.add_argument("--tuning", action="store_true", help="use only the training part of seed 0")
        if parts:
            parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        options = parser.parse_args()
        self.parts: Sequence[str] = options.only if parts else ()
        self.name = f"{name}-{options.encoder}" + "-tuning" * options.tuning
        self.tuning: bool = options.tuning
        self.seeds = range(100, 100 + options.seeds) if self.tuning else range(options.seeds)
        self.rows: dict[str, list[float]] = {}
        RESULTS.mkdir(exist_ok=True)
        self.encoder = RememberingEncoder.named(options.encoder)
        for known in data.SETS:
            self.encoder.remember(known, data.load(known).paths)

    def load(self, name: str) -> data.Images:
        return data.load(name, self.tuning)

    @contextlib.contextmanager
    def model(self, *lessons: data.Images) -> Iterator[budwood.Model]:
        """A throwaway model that has been taught these sets in turn."""
        with tempfile.TemporaryDirectory() as folder:
            model = budwood.open(folder, self.encoder)
            for images in lessons:
                model.teach(images.paths, images.labels)
            yield model

    def record(self, row: str, value: float) -> None:
        self.rows.setdefault(row, []).append(float(value))

    def report(self) -> None:
        """Print each row's mean and standard deviation over the seeds, and save the values."""
        file = RESULTS / f"{self.name}.json"
        earlier = json.loads(file.read_text()) if self.parts and file.exists() else {}
        file.write_text(json.dumps(earlier | self.rows, indent=1))
        print(f"| {self.name} | Mean | Deviation | Least | Most |\n|---|---|---|---|---|")
        for row, values in sorted(self.rows.items()):
            cells = " | ".join(f"{f(values):.3f}" for f in (np.mean, np.std, np.min, np.max))
            print(f"| {row} | {cells} |")
