"""`budwood predict`."""

import enum
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import budwood
from budwood.cli.terminal import SOME_UNREADABLE, ExpertOption, ModelArgument, progress
from budwood.core.addresses import kind_of
from budwood.outputs import rows, sorting

if TYPE_CHECKING:
    from budwood.images.frames import Frame


class Format(enum.StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


def predict(
    model: ModelArgument,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, folders, CSV files or videos; or one camera or URL."),
    ],
    format: Annotated[Format, typer.Option(help="How to print the answers.")] = Format.table,
    expert: ExpertOption = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy each picture file into DIR/<its class>/.")
    ] = None,
) -> None:
    """Answer for each image by itself. This never changes the model.

    A novelty above 1 marks an image as unfamiliar: unlike anything that was taught.

    \b
    Examples:
      budwood predict line part.jpg
      budwood predict line archive/ --format csv > answers.csv
      budwood predict line unsorted/ --sort-into sorted/
    """
    from budwood.images.sources import count_frames, read_frames

    opened = budwood.open(model, create=False)
    live = len(inputs) == 1 and kind_of(inputs[0]) != "path"
    source = () if live else read_frames(inputs[0] if len(inputs) == 1 else inputs)
    files: deque[Path | None] = deque()  # of the frames that have been read and not yet answered
    # A destination inside an input folder is not itself input.
    nested = sort_into and not set(sort_into.resolve().parents).isdisjoint(Path(given).resolve() for given in inputs)
    copies = sort_into.resolve() if sort_into and nested else None

    def frames() -> Iterator["Frame"]:
        for frame in source:
            file = Path(frame.image) if sort_into and isinstance(frame.image, str) else None
            if not (copies and file and copies in file.resolve().parents):
                files.append(file)
                yield frame

    results = opened.predictions(inputs[0] if live else frames(), expert=expert)
    writer: rows.Aligned | rows.Csv | rows.JsonLines
    if format is Format.table:
        status = opened.status()
        writer = rows.Aligned(sys.stdout, status.classes, (known.name for known in status.experts))
    else:
        writer = rows.Csv(sys.stdout) if format is Format.csv else rows.JsonLines(sys.stdout)
    unreadable = False
    with progress("Predicting", None if live else count_frames(inputs), beside_results=True) as advance:
        for done, result in enumerate(results, 1):
            writer.write(rows.prediction_row(result))
            file = None if live else files.popleft()
            if isinstance(result, budwood.Unreadable):
                unreadable = True
            elif sort_into and file:
                sorting.sort_into(sort_into, file, result.label)
            advance(done)
    if unreadable:
        raise typer.Exit(SOME_UNREADABLE)
