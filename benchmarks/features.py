"""Times each feature through Python, the command line and HTTP, changing one thing at a time. It needs an idle machine.

The usual case is `fast`, one kernel expert, two classes and 224-pixel files. Each time is from one run.
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
from PIL import Image

import budwood
from benchmarks.crowds import crowd, in_situation
from benchmarks.data import DATA, PACS, Images, load
from benchmarks.streams import write_table
from tests.server import Server

INTERFACES = ("Python", "Command line", "HTTP")
PRESETS = ("fastest", "accurate")
MANY, SOME = 2000, 200
Work = Callable[[], object] | None
Row = tuple[str, Work, Work, Work]


class Case:
    """One model, through each interface. It is put back as it was after each timing."""

    def __init__(self, folder: Path, server: Server) -> None:
        self.folder, self.server, self.model = folder, server, budwood.open(folder)
        self.version = self.model.status().version

    def command(self, verb: str, *arguments: object) -> Work:
        line = [sys.executable, "-m", "budwood", verb, *map(str, (self.folder, *arguments))]
        return lambda: subprocess.run(line, check=True, capture_output=True)

    def table(self, images: Images) -> Path:
        write_table(file := self.folder.parent / f"{len(images)}-{Path(images.paths[0]).stem}.csv", images)
        return file

    def upload(self, route: str, paths: tuple[str, ...], **fields: str) -> None:
        size = max(1, min(500, 20_000_000 // Path(paths[0]).stat().st_size))
        for start in range(0, len(paths), size):
            files = [("files", (Path(path).name, Path(path).read_bytes())) for path in paths[start : start + size]]
            self.server.call("POST", route, files=files, data=fields)

    def seconds(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        if self.model.log()[-1].number != self.version:
            self.version = self.model.undo(self.version).number
        return seconds

    def open(self) -> Row:
        return (
            "open",
            lambda: budwood.open(self.folder).status(),
            self.command("status"),
            lambda: self.server.get("/status"),
        )

    def predict(self, images: Images, what: str = "images") -> Row:
        paths, name = images.paths, f"predict {len(images):,} {what}" if len(images) > 1 else "predict one image"
        given = list(paths) if paths[1:] else paths[0]
        by_command = self.command("predict", self.table(images))
        return name, lambda: self.model.predict(given), by_command, lambda: self.upload("/predict", paths)

    def watch(self, source: Path, what: str) -> Row:
        by_command = self.command("watch", source, "--no-learn")
        return f"watch {what}", lambda: list(self.model.watch(source, learn=False)), by_command, None

    def evaluate(self, images: Images) -> Row:
        table = self.table(images)
        return (
            f"evaluate {len(images):,} images",
            lambda: self.model.evaluate(table),
            self.command("evaluate", table),
            None,
        )

    def teach(self, images: Images) -> Row:
        def over_http() -> None:
            for label in images.classes:
                self.upload("/teach", images.only([label]).paths, label=label)

        table, name = self.table(images), f"teach {len(images):,} images" if len(images) > 1 else "teach one image"
        return name, lambda: self.model.teach(table), self.command("teach", table), over_http

    def adapt(self, images: Images) -> Row:
        table = self.table(images)
        by_command = self.command("adapt", table, "--unlabelled")
        return f"adapt to {len(images)} images", lambda: self.model.adapt(table, unlabelled=True), by_command, None

    def answer(self, situations: Iterator[Images]) -> list[float]:
        """From giving a round of answers to the new version. The server waits a second in case of an undo."""

        def over_http(answers: dict[int, str]) -> None:
            self.server.call("POST", "/answers", json={"answers": answers})
            while self.server.get("/status")["version"] == self.version:
                time.sleep(0.02)

        def by_command(answers: dict[int, str]) -> None:
            self.command("review", *(f"--answer={number}={label}" for number, label in answers.items()))()

        times = []
        for give, images in zip((self.model.answer, by_command, over_http), situations, strict=False):
            list(self.model.watch(images.paths, adapt=False))
            answers = {question.id: images.labels[question.frame] for question in self.model.questions()}
            if not answers:
                raise RuntimeError("A situation raised no question.")
            times.append(self.seconds(lambda give=give, answers=answers: give(answers)))
        return times


def video_1080p(file: Path, frames: int) -> Path:
    with av.open(DATA / "video" / "car-detection.mp4") as clip, av.open(file, "w") as made:
        stream = made.add_stream("mpeg4", 30, width=1920, height=1080, bit_rate=8_000_000)
        for _, frame in zip(range(frames), clip.decode(video=0), strict=False):
            large = frame.reformat(1920, 1080)
            made.mux(stream.encode(av.VideoFrame.from_ndarray(large.to_ndarray(), format="yuv420p")))
        made.mux(stream.encode())
    return file


def main() -> None:
    cases = ("usual", *PRESETS, "1,000 classes", "30 experts", "adapted", "ear", "imported")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    every = sum(map(load, PACS), Images((), ())).shuffled(0)
    taught, photos = load("photo").only(["dog", "house"]).shuffled(0).first_of_each(40)
    pair, some = every.only(["dog", "house"]).take(range(MANY)), photos.take(range(SOME))
    print(f"| Case | Seconds to | {' | '.join(INTERFACES)} |\n|---|---|---|---|---|")
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            folder, images = Path(scratch), some
            foggy = in_situation(photos.take(range(300)), 3, folder)
            if name == "imported":
                classes = [*taught.classes, *map(str, range(998))]
                budwood.import_classifier(
                    folder / "model", "resnet18.tv_in1k", taught.paths, unlabelled=True, classes=classes
                )
            model = budwood.open(folder / "model", name if name in PRESETS else None)
            if name == "1,000 classes":
                model.teach(every.paths[:MANY], [f"class {number // 2}" for number in range(MANY)])
            elif name != "imported":
                model.teach(taught.paths, taught.labels, method=budwood.Ear(form="final") if name == "ear" else None)
            if name == "30 experts":
                crowd(model, photos, folder)
            if name == "adapted":
                model.adapt(foggy.paths[SOME:], unlabelled=True, expert="foggy")
                images = foggy.take(range(SOME))
            case = Case(model.folder, stack.enter_context(Server(model.folder)))
            case.upload("/predict", images.paths[:8])
            case.model.predict(list(images.paths[:8]))
            rows = [case.open(), case.predict(images.take([0])), case.predict(images)]
            rows += [case.watch(case.table(images), f"{SOME} images"), case.teach(photos.take([SOME]))]
            if name in ("usual", *PRESETS, "imported"):
                rows.append(case.adapt(foggy.take(range(100))))
            if name == "usual":
                Image.open(some.paths[0]).resize((4000, 3000), Image.Resampling.BICUBIC).save(
                    folder / "large.jpg", quality=92
                )
                large = [shutil.copy(folder / "large.jpg", folder / f"large-{number}.jpg") for number in range(50)]
                rows += [
                    case.predict(pair),
                    case.predict(Images(tuple(map(str, large)), ("dog",) * 50), "12-megapixel photos"),
                ]
                rows += [case.watch(video_1080p(folder / "clip.mp4", 300), "300 frames of 1080p")]
                rows += [case.evaluate(pair), case.teach(pair)]
            for what, *ways in rows:
                times = (f"{case.seconds(work):.3g}" if work else "" for work in ways)
                print(f"| {name} | {what} | {' | '.join(times)} |", flush=True)
            if name == "usual":
                drawn = (load(style).only(["dog", "house"]).shuffled(0) for style in ("sketch", "cartoon"))
                times = case.answer(unseen.take(range(30)) for unseen in (*drawn, foggy))
                print(f"| {name} | learn a round of answers | {' | '.join(f'{t:.3g}' for t in times)} |", flush=True)


if __name__ == "__main__":
    main()
