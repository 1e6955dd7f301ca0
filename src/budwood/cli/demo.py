"""`budwood demo`."""

from pathlib import Path
from typing import Annotated

import typer

from budwood.cli.terminal import print_table, progress, say


def demo(
    output: Annotated[Path, typer.Option(metavar="FILE.png", help="Where to draw the result.")] = Path(
        "budwood-demo.png"
    ),
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the pictures and the model in this new folder, to play with."),
    ] = None,
    encoder: Annotated[str | None, typer.Option(metavar="NAME", help="fast (default), fastest or accurate.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Renders another line.")] = 0,
) -> None:
    """Run the whole loop on a simulated inspection line, and draw the result.

    Dusk falls, the lens gets smeared and a new part arrives. The simulation answers budwood's questions.

    \b
    Examples:
      budwood demo
      budwood demo --keep playground
    """
    from budwood.demo.run import STEPS, run

    if not output.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {output.parent}.", param_hint="--output")
    say("Rendering an inspection line, and watching it with a model that learns and one that does not.")
    with progress("Running the line", STEPS) as advance:
        result = run(keep, encoder, seed, advance)
    from budwood.demo.chart import draw  # only now, so that its memory does not add to the watch's

    draw(result, output)
    print_table(
        ("phase", "budwood", "never learns", "alarms", "questions"),
        ((p.title, f"{p.accuracy:.0%}", f"{p.frozen_accuracy:.0%}", p.alarms, p.questions) for p in result.phases()),
    )
    say(f"Drew {output}")
