"""`budwood teach`."""

from pathlib import Path
from typing import Annotated

import typer

import budwood
from budwood.cli.terminal import ImagesArgument, ModelArgument, progress, report_skipped
from budwood.outputs.rows import plain


def teach(
    model: ModelArgument,
    images: ImagesArgument,
    label: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One class for all of IMAGES, which may then be a picture or video."),
    ] = None,
    expert: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Teach this expert, making it if needed. By default budwood decides."),
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a new model: fast (default), accurate, or a weights folder.")
    ] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="For a new expert: kernel (default).")] = None,
) -> None:
    """Learn labelled images, making the model if needed.

    Five images a class are enough to start. Teaching a known image again with another label corrects it.

    \b
    Examples:
      budwood teach line photos/
      budwood teach line night.csv --expert night
      budwood teach line empty-belt.mp4 --label empty
    """
    from budwood.images.sources import count_frames
    from budwood.store.database import Store

    store = Store(Path(model))
    had_model, had_folder = store.exists(), store.folder.exists()
    opened = budwood.open(model, encoder)
    try:
        total = count_frames([images])
        opened.encoder.load()  # a first download shows its own bar
        with progress("Learning", total) as advance:
            learned = opened.teach(images, label, expert=expert, method=method, progress=advance)
    except BaseException:
        if not had_model:
            store.remove_if_unused(folder_too=not had_folder)
        raise
    print(plain(f"Version {learned.version}: {learned.summary}"))
    report_skipped(learned.skipped)
