"""Runs the experiments of the EAR paper, a trial of each in turn, and prints the tables.

Each result is saved as it comes, so a run that is stopped goes on from there the next time.
"""

import argparse
import dataclasses
import zlib
from pathlib import Path

from benchmarks.ear import domains, report, searches, stream, styles
from benchmarks.ear.study import PAPER, SETTINGS, SMALL, Domain, Setting, Study

EXPERIMENTS = {
    "domains": domains.run,
    "stream": stream.run,
    "timing": searches.run_timing,
    "searches": searches.run,
    "styles": styles.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ear", description=__doc__)
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help=f"{', '.join(EXPERIMENTS)} (default: all)")
    parser.add_argument("--paper", action="store_true", help="the paper's settings, without the cuts; it needs a GPU")
    parser.add_argument("--trials", type=int, metavar="N", help="stop after N trials; 0 only prints what is saved")
    parser.add_argument(
        "--folders",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="your own domains, each a folder of class folders: the first, the second, and any more to detect",
    )
    parser.add_argument("--figure", type=Path, metavar="FILE.png", help="where to draw the stream")
    options = parser.parse_args()
    if unknown := set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {min(unknown)!r}; choose among {', '.join(EXPERIMENTS)}")
    scale, settings, names = PAPER if options.paper else SMALL, SETTINGS, options.experiments or list(EXPERIMENTS)
    if options.folders:
        if len(options.folders) < 2:
            parser.error("--folders needs two domains or more")
        first, second, *others = (Domain(folder.resolve().name, folder.resolve()) for folder in options.folders)
        settings = (Setting(first, second, tuple(others)),)
        where = zlib.crc32(repr(settings).encode())  # other folders of the same names have results of their own
        scale = dataclasses.replace(scale, name=f"{scale.name}-{where:08x}", stream_trials=0)

    study = Study(scale)
    for trial in range(scale.trials if options.trials is None else options.trials):
        for name in names:
            EXPERIMENTS[name](study, settings, trial)
    stream.draw(study, options.figure or study.folder / "stream.png")
    print(*report.report(study), sep="\n")


if __name__ == "__main__":
    main()
