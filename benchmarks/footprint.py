"""Time and peak memory of whole processes: the first answer beside Ultralytics, then long and large inputs.

It needs Linux, and an idle machine.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.data import DATA, PACS, Images, load
from benchmarks.speed import PEERS_PYTHON, WORKER
from benchmarks.streams import write_table
from budwood.encoders.encoder import Encoder

# A child's `ru_maxrss` starts from its parent's, so the child reads its own peak as it ends.
MEASURED = """
import atexit, pathlib, runpy, sys
atexit.register(lambda: pathlib.Path("peak").write_text(pathlib.Path("/proc/self/status").read_text()))
sys.argv.pop(0)
(runpy.run_path if sys.argv[0].endswith(".py") else runpy.run_module)(sys.argv[0], run_name="__main__")
"""


def measure(folder: Path, *arguments: object, python: object = sys.executable, text: str = "") -> tuple[float, float]:
    """Seconds and peak megabytes."""
    line, start = [str(python), "-c", MEASURED, *map(str, arguments)], time.perf_counter()
    environment = os.environ | {"YOLO_CONFIG_DIR": str(folder)}
    subprocess.run(line, cwd=folder, env=environment, input=text.encode(), check=True, capture_output=True)
    return time.perf_counter() - start, int((folder / "peak").read_text().split("VmHWM:")[1].split()[0]) / 1000


def main() -> None:
    Encoder.named("fast").load()  # or the first row would include its download
    every = sum(map(load, PACS), Images((), ())).shuffled(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder, one, rows = Path(scratch), every.paths[0], {}
        for count in (500, 5000):
            write_table(folder / f"{count}.csv", every.take(range(count)))
            rows[f"teach {count:,} images"] = measure(folder, "budwood", "teach", f"model{count}", f"{count}.csv")
        for count in (500, 5000):
            rows[f"predict {count:,} images"] = measure(folder, "budwood", "predict", "model500", f"{count}.csv")
        Image.open(one).resize((4000, 3000), Image.Resampling.BICUBIC).save(folder / "large.jpg", quality=92)
        large = itertools.repeat("large.jpg", 100)
        rows["predict 100 photos of 12 megapixels"] = measure(folder, "budwood", "predict", "model500", *large)
        clip = DATA / "video" / "bottle-detection.mp4"
        rows["watch a clip of 1,189 frames"] = measure(folder, "budwood", "watch", "model500", clip, "--no-learn")

        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        rows["the demo, on one core"] = measure(folder, "budwood", "demo")
        os.sched_setaffinity(0, cores)

        job = json.dumps({"paths": [one], "batch": 1})
        turns = [
            (
                measure(folder, "budwood", "predict", "model500", one),
                measure(folder, WORKER, "ultralytics", python=PEERS_PYTHON, text=job),
            )
            for _ in range(5)
        ]
        for name, runs in zip(("budwood", "ultralytics"), zip(*turns, strict=True), strict=True):
            rows[f"one image, {name}"] = tuple(map(statistics.median, zip(*runs, strict=True)))
    print("| Whole process | Seconds | Peak MB |\n|---|---|---|")
    for name, (seconds, peak) in rows.items():
        print(f"| {name} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
