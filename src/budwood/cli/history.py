"""`budwood log`, `undo`, `forget`, `rename` and `approve`."""

import dataclasses
import sys
from typing import Annotated

import typer

import budwood
from budwood.cli.terminal import ModelArgument, TableOrLines, print_table, say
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
    version = budwood.open(model, create=False).undo(to)
    _print(version)
    say(f"To return to how it was, use --to {version.number - 1}.")


def forget(
    model: ModelArgument,
    expert: Annotated[str | None, typer.Option(metavar="NAME", help="An expert.")] = None,
    label: Annotated[str | None, typer.Option("--class", "--label", metavar="NAME", help="A class.")] = None,
    image: Annotated[str | None, typer.Option(metavar="FILE", help="An image that was taught.")] = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Erase it for good, from every version. This cannot be undone.")
    ] = False,
) -> None:
    """Drop an expert, a class or an image. `budwood undo` brings it back, unless it is purged.

    Options given together drop only what matches them all.

    \b
    Examples:
      budwood forget line --expert night
      budwood forget line --class bruised
      budwood forget line --image photos/ripe/0412.jpg
      budwood forget line --class visitor --purge
    """
    if expert is None and label is None and image is None:
        raise typer.BadParameter("Say what to forget: --expert, --class or --image.")
    _print(budwood.open(model, create=False).forget(expert=expert, label=label, image=image, purge=purge))


def rename(
    model: ModelArgument,
    to: Annotated[str, typer.Option(metavar="NAME", help="The new name. If it is taken, the two are merged.")],
    expert: Annotated[str | None, typer.Option(metavar="NAME", help="An expert.")] = None,
    label: Annotated[str | None, typer.Option("--class", "--label", metavar="NAME", help="A class.")] = None,
) -> None:
    """Rename or merge classes or experts.

    \b
    Examples:
      budwood rename line --expert scene-2 --to dusk
      budwood rename line --class craked --to cracked
    """
    if (expert is None) == (label is None):
        raise typer.BadParameter("Say what to rename: --expert or --class.")
    _print(budwood.open(model, create=False).rename(to, expert=expert, label=label))


def approve(
    model: ModelArgument,
    reject: Annotated[bool, typer.Option("--reject", help="Undo the held versions.")] = False,
    required: Annotated[
        bool | None, typer.Option("--require/--no-require", help="Turn approval mode on or off.")
    ] = None,
) -> None:
    """Accept the versions that approval mode is holding.

    In approval mode a new version does not answer until someone accepts it.

    \b
    Examples:
      budwood approve line --require
      budwood approve line
      budwood approve line --reject
    """
    opened = budwood.open(model, create=False)
    if reject:
        opened.reject()
    if required is not None:
        opened.require_approval(required)
    elif not reject:
        opened.accept()
    status = opened.status()
    print(f"Version {status.serving} is answering. Approval mode is {'on' if status.approval else 'off'}.")


def _print(version: budwood.Version) -> None:
    print(plain(f"Version {version.number}: {version.summary}"))
