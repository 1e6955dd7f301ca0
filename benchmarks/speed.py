"""Table S: images a second from JPEG files, beside the peers, taken in turns. Run it on an idle machine."""

import argparse
import contextlib
import http.client
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import budwood
from benchmarks.crowds import crowd, in_situation
from benchmarks.data import Images, load
from benchmarks.harness import RESULTS
from benchmarks.streams import write_table
from budwood.core.pipeline import cores
from tests.server import Server

PEERS_PYTHON = Path(__file__).parents[1] / ".venv-peers" / "bin" / "python"
WORKER = Path(__file__).with_name("peers") / "worker.py"
BATCHES = (4, 16, 32)
VISIT = 100  # frames of each situation, with 30 experts
PEERS = {"ultralytics": 256, "ultralytics on ONNX": 512, "ultralytics on OpenVINO": 512, "efficientnet": 64}  # images
OTHER_PRESETS = {"fastest": 1000, "accurate": 200}  # likewise
CLIENTS = 4
QUIET = {"oracle": lambda questions: [None] * len(questions)}  # skipping leaves the model as it was for the next round
Rate = Callable[[], float]


def rate(count: int, work: Callable[[], object]) -> Rate:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return count / (time.perf_counter() - start)

    return measure


@contextlib.contextmanager
def worker(name: str, folder: str) -> Iterator[Callable[[Sequence[str], int], float]]:
    """A peer's process, as a function from files and a batch size to seconds."""
    command = [PEERS_PYTHON, WORKER, name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, text=True, cwd=folder, env=os.environ | {"YOLO_CONFIG_DIR": folder}, **pipes
    ) as process:

        def seconds(paths: Sequence[str], batch: int) -> float:
            print(json.dumps({"paths": paths, "batch": batch}), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield seconds


@contextlib.contextmanager
def peer(name: str, paths: Sequence[str], folder: str) -> Iterator[dict[str, Rate]]:
    """A peer's rate one image at a time, and at the batch size that a trial finds best for it."""
    with worker(name, folder) as seconds:

        def run(batch: int, count: int = len(paths)) -> float:
            return count / seconds(paths[:count], batch)

        run(1, 2)
        best = max(BATCHES, key=lambda batch: run(batch, batch) and run(batch, len(paths) // 2))
        print(f"{name}: best batch size {best}", file=sys.stderr)
        yield {name: lambda: run(best), f"{name}, one at a time": lambda: run(1, len(paths) // 4)}


def post_all(port: int, paths: Sequence[str]) -> None:
    """Four clients, each with one connection and one picture a request. They share the server's cores."""

    def client(share: Sequence[str]) -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for path in share:
                connection.request("POST", "/api/predict", Path(path).read_bytes(), {"Content-Type": "image/jpeg"})
                if b'"label"' not in (reply := connection.getresponse().read()):
                    raise RuntimeError(reply)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, (paths[start::CLIENTS] for start in range(CLIENTS))))


def training_seconds(images: Images, folder: str) -> float:
    """Ten epochs of Ultralytics."""
    for split, some in (("train", images), ("val", images.first_of_each(1)[0])):
        for path, label in zip(some.paths, some.labels, strict=True):
            (place := Path(folder, "lesson", split, label)).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, place)
    with worker("training", folder) as seconds:
        return seconds([str(Path(folder, "lesson"))], 1)


def crowded(taught: Images, rest: Images, folder: Path) -> dict[str, Rate]:
    """`watch` with 30 experts on the usual files; and on a tour of their situations, with them and with one."""
    many, one = (budwood.open(folder / name) for name in ("many", "one"))
    for model in (many, one):
        model.teach(taught.paths, taught.labels)
    rest = rest.shuffled(1)  # it begins with the commonest classes alone
    situations = np.random.default_rng(0).permutation(crowd(many, rest, folder))
    frames = [path for n in situations for path in in_situation(rest.take(range(100, 100 + VISIT)), n, folder).paths]
    runs = {"watch, 1 expert": (one, rest.paths[:1000]), "watch, 30 experts": (many, rest.paths[:1000])}
    runs |= {"tour, 1 expert": (one, frames), "tour, 30 experts": (many, frames)}
    return {
        name: rate(len(paths), lambda model=model, paths=paths: list(model.watch(paths, learn=False)))
        for name, (model, paths) in runs.items()
    }


def of_preset(encoder: str, taught: Images, paths: list[str], folder: str) -> dict[str, Rate]:
    model, few = budwood.open(Path(folder, encoder), encoder), paths[: len(paths) // 4]
    model.teach(taught.paths, taught.labels)
    return {
        f"predict, {encoder}": rate(len(paths), lambda: model.predict(paths)),
        f"predict, {encoder}, one at a time": rate(len(few), lambda: [model.predict(path) for path in few]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", nargs="+", choices=("peers", "training", "crowd"), default=())
    options = parser.parse_args()
    taught, rest = load("photo").shuffled(0).first_of_each(40)
    images = rest.take(range(1000))
    paths = list(images.paths)

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as peers:
        model = budwood.open(Path(folder, "model"))
        model.teach(taught.paths, taught.labels)
        RESULTS.mkdir(exist_ok=True)
        pixels = [model.encoder.pixels(Image.open(path).convert("RGB")) for path in paths]
        write_table(Path(folder, "images.csv"), images)

        def command(verb: str) -> None:
            line = [sys.executable, "-m", "budwood", verb, "model", "images.csv", "--format", "jsonl"]
            subprocess.run(line, cwd=folder, check=True, capture_output=True)

        def teach() -> None:
            budwood.open(Path(folder, "new"), model.encoder).teach(images.paths, images.labels)
            shutil.rmtree(Path(folder, "new"))

        server = peers.enter_context(Server(model.folder))
        threads = peers.enter_context(ThreadPoolExecutor(cores()))
        rates = {
            "bare encoder": rate(len(paths), lambda: list(threads.map(model.encoder.embed, pixels))),
            "predict": rate(len(paths), lambda: model.predict(paths)),
            "predict, one at a time": rate(256, lambda: [model.predict(path) for path in paths[:256]]),
            "predict, command line with start-up": rate(len(paths), lambda: command("predict")),
            "predict, HTTP with 4 clients": rate(len(paths), lambda: post_all(server.port, paths)),
            "watch": rate(len(paths), lambda: list(model.watch(paths, **QUIET))),
            "watch, command line with start-up": rate(len(paths), lambda: command("watch")),
            "watch, unchanged frames": rate(len(paths), lambda: list(model.watch(paths[:1] * len(paths), **QUIET))),
            "teach": rate(len(paths), teach),
        }
        for name, count in OTHER_PRESETS.items():
            rates |= of_preset(name, taught, paths[:count], folder)
        for name, count in PEERS.items() if "peers" not in options.without else ():
            rates |= peers.enter_context(peer(name, paths[:count], folder))
        if "crowd" not in options.without:
            rates |= crowded(taught, rest, Path(folder))
        rounds = [{name: measure() for name, measure in rates.items()} for _ in range(options.rounds)]
        trained = None if "training" in options.without else training_seconds(images, folder)

    median = {name: statistics.median(results[name] for results in rounds) for name in rates}
    print("| | Images a second | Least | Most |\n|---|---|---|---|")
    for name, value in median.items():
        every = [results[name] for results in rounds]
        print(f"| {name} | {value:.0f} | {min(every):.0f} | {max(every):.0f} |")
    print()
    if trained:  # once, as it takes minutes
        median["ultralytics, 10 epochs"] = len(images) / trained
        print(f"Ultralytics trained for {trained:.0f} s")
    (RESULTS / "speed.json").write_text(json.dumps(median, indent=1))
    exported = max((name for name in PEERS if " on " in name), key=lambda name: median.get(name, 0))
    for row, ours, theirs in (
        ("S1", "predict", "efficientnet"),
        ("S2", "predict", "ultralytics"),
        ("S3", "predict", exported),
        ("S1", "predict, fastest", "efficientnet"),
        ("S2", "predict, fastest", "ultralytics"),
        ("S3", "predict, fastest", exported),
        ("S4", "watch", "bare encoder"),
        ("S5", "teach", "ultralytics, 10 epochs"),
        ("S7", "watch, 30 experts", "watch, 1 expert"),
        ("S7", "tour, 30 experts", "tour, 1 expert"),
        ("S8", "predict, HTTP with 4 clients", "predict"),
    ):
        if theirs in median:
            print(f"{row} {ours} against {theirs}: {median[ours] / median[theirs]:.2f}")


if __name__ == "__main__":
    main()
