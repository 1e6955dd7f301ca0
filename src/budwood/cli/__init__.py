"""The command line. Commands import what they need when they run, so that starting is quick."""

import io
import sys
import warnings
from typing import Annotated

import typer

from budwood.cli import (
    adapt,
    demo,
    evaluate,
    export,
    fleet,
    history,
    predict,
    review,
    safety,
    serve,
    status,
    teach,
    upkeep,
    watch,
)
from budwood.cli.bulk import WithRay
from budwood.cli.terminal import say
from budwood.core.errors import BudwoodError

app = typer.Typer(
    name="budwood",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"budwood {metadata.version('budwood')}")
        raise typer.Exit


@app.callback()
def _budwood(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """An image classifier that notices change, asks for a few labels and keeps what it knew.

    \b
    Examples:
      budwood demo
      budwood teach line photos/
      budwood watch line belt.mp4
    """


for command in (
    demo.demo,
    teach.teach,
    predict.predict,
    evaluate.evaluate,
    watch.watch,
    review.review,
    adapt.adapt,
    serve.serve,
    status.status,
    history.log,
    history.undo,
    history.forget,
    history.rename,
    history.approve,
    safety.check,
    safety.backup,
    upkeep.tidy,
    upkeep.rebuild,
    export.export,
    fleet.merge,
    fleet.pack,
    adapt.import_,
):
    on_ray = command in (teach.teach, predict.predict, evaluate.evaluate)
    app.command(command.__name__.rstrip("_"), cls=WithRay if on_ray else None)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names in any script survive a pipe, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.filterwarnings("ignore", module="PIL")  # of faulty EXIF, which is passed over
    try:
        app()
    except (BudwoodError, OSError) as error:
        say(f"budwood: {error}")
        sys.exit(1)
