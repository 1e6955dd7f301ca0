"""Draws accuracy against answers, and against speed, from what the other benchmarks have saved."""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RESULTS

SETS = ("A1 photo", "A2 sketch", "A3 amazon")
PAPER = (0.95, 0.84, 0.80)  # the EAR paper's accuracy on those


def saved(name: str) -> dict[str, float]:
    return {row: float(np.mean(values)) for row, values in json.loads((RESULTS / f"{name}.json").read_text()).items()}


def against_answers() -> Figure:
    rows, curves = saved("answers-fast"), {}
    for run in (row.removesuffix(": answers") for row in rows if row.endswith(": answers")):
        curves.setdefault(run.rpartition(", ")[0], []).append((rows[f"{run}: answers"], 100 * rows[f"{run}: accuracy"]))
    axes = Figure((7, 4), layout="constrained").subplots()
    for name, points in curves.items():
        axes.plot(*zip(*sorted(points), strict=True), "o-" if points[1:] else "x", label=name)
    axes.set(xscale="log", xlabel="Answers given", ylabel="Right over the six-task stream, %")
    axes.set_xticks(ticks := (100, 200, 500, 1000, 2000), [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.legend(fontsize="small")
    return axes.figure


def against_speed() -> Figure:
    axes, rates = Figure((7, 4), layout="constrained").subplots(), saved("speed")
    points = {"EAR paper, its own figures": (rates["efficientnet"], 100 * np.mean(PAPER))}
    for preset in ("fast", "fastest", "accurate"):
        accuracy = np.mean([saved(f"accuracy-{preset}")[row] for row in SETS])
        points[f"budwood {preset}"] = rates.get(f"predict, {preset}", rates["predict"]), 100 * accuracy
    for name, point in points.items():
        axes.plot(*point, "o", markersize=9, zorder=3)
        side = "left" if point[0] < rates["ultralytics"] else "center"
        axes.annotate(name, point, (0, 9), textcoords="offset points", ha=side, backgroundcolor="white", zorder=2.1)
    for name in ("ultralytics", "ultralytics on ONNX", "ultralytics on OpenVINO"):
        axes.axvline(rates[name], color="grey", linestyle=":")
        axes.annotate(
            f"U{name[1:]}", (rates[name], 87.5), (-11, 0), textcoords="offset points", rotation=90, color="grey"
        )
    axes.set(xlabel="Images a second, from JPEG files", ylabel="Right on photo, sketch and amazon, %", ylim=(84, 97))
    axes.set_xlim(0, 1.12 * rates["predict, fastest"])
    return axes.figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plots", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, draw in (("answers", against_answers), ("speed", against_speed)):
        draw().savefig(folder / f"{name}.png", dpi=100)
