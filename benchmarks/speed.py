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

from PIL import Image

import budwood
from benchmarks.data import load
from benchmarks.streams import write_table
from budwood.core.pipeline import cores
from tests.server import Server

PEERS_PYTHON = Path(__file__).parents[1] / ".venv-peers" / "bin" / "python"
WORKER = Path(__file__).with_name("peers") / "worker.py"
BATCHES = (1, 4, 8, 16, 32, 64)
CLIENTS = 4
Rate = Callable[[], float]


def rate(count: int, work: Callable[[], object]) -> Rate:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return count / (time.perf_counter() - start)

    return measure


@contextlib.contextmanager
def peer(name: str, paths: Sequence[str], folder: str) -> Iterator[dict[str, Rate]]:
    """A peer's rate one image at a time, and at the batch size that a trial finds best for it."""
    command = [PEERS_PYTHON, WORKER, name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, text=True, cwd=folder, env=os.environ | {"YOLO_CONFIG_DIR": folder}, **pipes
    ) as worker:

        def run(batch: int, count: int = len(paths)) -> float:
            print(json.dumps({"paths": paths[:count], "batch": batch}), file=worker.stdin, flush=True)
            return count / float(worker.stdout.readline())

        best = max(BATCHES, key=lambda batch: max(run(batch, len(paths) // 2) for _ in range(2)))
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--encoder", default="fast")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    taught, rest = load("photo").shuffled(0).first_of_each(40)
    images = rest.take(range(1024))
    paths = list(images.paths)

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as peers:
        model = budwood.open(Path(folder, "model"), options.encoder)
        model.teach(taught.paths, taught.labels)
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
            "watch": rate(len(paths), lambda: list(model.watch(paths))),
            "watch, command line with start-up": rate(len(paths), lambda: command("watch")),
            "teach": rate(len(paths), teach),
            **peers.enter_context(peer("ultralytics", paths[:256], folder)),
            **peers.enter_context(peer("efficientnet", paths[:64], folder)),
        }
        rounds = [{name: measure() for name, measure in rates.items()} for _ in range(options.rounds)]

    median = {name: statistics.median(results[name] for results in rounds) for name in rates}
    print(f"| {options.encoder} | Images a second | Least | Most |\n|---|---|---|---|")
    for name, value in median.items():
        every = [results[name] for results in rounds]
        print(f"| {name} | {value:.0f} | {min(every):.0f} | {max(every):.0f} |")
    print()
    for row, ours, theirs in (
        ("S1", "predict", "efficientnet"),
        ("S2", "predict", "ultralytics"),
        ("S4", "watch", "bare encoder"),
        ("S8", "predict, HTTP with 4 clients", "predict"),
    ):
        print(f"{row} {ours} against {theirs}: {median[ours] / median[theirs]:.2f}")


if __name__ == "__main__":
    main()
