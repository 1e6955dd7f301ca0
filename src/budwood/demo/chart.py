"""The demo's picture: accuracy over time, with alarms, questions and sample frames."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from budwood.demo.run import TAUGHT, Result

WINDOW = 50  # frames
GREEN, GREY, RED, BLUE = "#1b7f4b", "#8a8f98", "#d1432f", "#2f6fd1"


def draw(result: Result, file: Path) -> None:
    figure = Figure(figsize=(11, 5.4), dpi=110)
    axes, total = figure.add_axes((0.075, 0.16, 0.91, 0.51)), len(result.right)
    for right, name, colour, width in (
        (result.right, "budwood", GREEN, 2.6),
        (result.frozen_right, "the same model, never learning", GREY, 1.8),
    ):
        recent = [np.mean(right[max(0, frame + 1 - WINDOW) : frame + 1]) for frame in range(total)]
        axes.plot(recent, color=colour, linewidth=width, label=f"{name}: {np.mean(right):.0%} right", zorder=width)
    axes.vlines(result.alarms, 0, 1.04, RED, "dashed", linewidth=1.3, label=f"alarms: {len(result.alarms)}")
    rounds = Counter(result.questions)
    heights = [number / 100 for number in rounds.values()]
    axes.bar(list(rounds), heights, width=5, color=BLUE, label=f"questions: {len(result.questions)}, in rounds")

    for number, (phase, samples) in enumerate(zip(result.phases(), result.samples, strict=True)):
        middle = (phase.frames.start + phase.frames.stop) / 2 / total
        if number % 2:
            axes.axvspan(phase.frames.start, phase.frames.stop, color="#f1f2f4", zorder=0)
        axes.text(middle, 1.43, phase.title, transform=axes.transAxes, ha="center", size=12, weight="bold")
        for side, (label, picture) in enumerate(samples):
            inset = axes.inset_axes((middle - 0.071 + 0.072 * side, 1.1, 0.07, 0.29))
            inset.imshow(picture)
            inset.set_axis_off()
            inset.text(0.5, -0.06, label, transform=inset.transAxes, ha="center", va="top", size=9)

    axes.set(xlim=(0, total), ylim=(0, 1.04), xlabel="frame", ylabel=f"right, of the last {WINDOW} frames")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="lower center", ncols=4, frameon=False)
    figure.text(0.075, 0.95, f"Taught {TAUGHT} pictures a class in daylight; then the world changes", size=13)
    figure.savefig(file)
