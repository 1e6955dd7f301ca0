"""`budwood serve`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from budwood.cli.terminal import ModelArgument, say


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            say(line)


def serve(
    model: ModelArgument,
    source: Annotated[
        list[str] | None,
        typer.Option("--source", metavar="SOURCE", help="A camera number, stream URL, video or folder to watch."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Settings. By default MODEL/budwood.toml, if it exists.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="By default 127.0.0.1. Any other address needs a token.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 8765.")] = None,
    encoder: Annotated[str | None, typer.Option(metavar="NAME", help="For a new model, as in teach.")] = None,
) -> None:
    """Watch cameras, with a review console and an HTTP API. It makes the model if needed.

    \b
    Examples:
      budwood serve line --source 0
      budwood serve line --source rtsp://camera.local/stream --host 0.0.0.0
      budwood serve line --config line.toml
    """
    from budwood.server import run

    log = logging.getLogger("budwood")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    run.serve(model, source or [], config, host, port, encoder)
