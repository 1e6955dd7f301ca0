"""`budwood log`, `undo` and `forget`."""

import dataclasses
import sys
from typing import Annotated

import typer

import budwood
from budwood.cli.terminal import ModelArgument, TableOrLines, print_table
from budwood.outputs.rows import JsonLines, plain


def log(
    model: ModelArgument,
    format: Annotated[TableOrLines, typer.Option(help="How to print it.")] = TableOrLines.table,
) -> None:
    """List every version with what it changed.

    \b
    Examples:
      budwood log line
    """
    versions = budwood.open(model, create=False).log()
    if format is TableOrLines.jsonl:
        for version in versions:
            JsonLines(sys.stdout).write(dataclasses.asdict(version))
    else:
        print_table(("version", "time", "action", "summary"), map(dataclasses.astuple, versions))


def undo(
    model: ModelArgument,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="Go to this version, earlier or later.")] = None,
) -> None:
    """Take back the latest change. Repeat it to go further back.

    Going back is a version too, so nothing is lost and --to can return.

    \b
    Examples:
      budwood undo line
      budwood undo line --to 3
    """
    _print(budwood.open(model, create=False).undo(to))


def forget(
    model: ModelArgument,
    expert: Annotated[str | None, typer.Option(metavar="NAME", help="An expert.")] = None,
    label: Annotated[str | None, typer.Option("--class", "--label", metavar="NAME", help="A class.")] = None,
    image: Annotated[str | None, typer.Option(metavar="FILE", help="An image that was taught.")] = None,
) -> None:
    """Drop an expert, a class or an image. `budwood undo` brings it back.

    Options given together drop only what matches them all.

    \b
    Examples:
      budwood forget line --expert night
      budwood forget line --class bruised
      budwood forget line --image photos/ripe/0412.jpg
    """
    if expert is None and label is None and image is None:
        raise typer.BadParameter("Say what to forget: --expert, --class or --image.")
    _print(budwood.open(model, create=False).forget(expert=expert, label=label, image=image))


def _print(version: budwood.Version) -> None:
    print(plain(f"Version {version.number}: {version.summary}"))
