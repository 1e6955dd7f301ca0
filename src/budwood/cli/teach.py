"""`budwood teach`."""

import contextlib
import functools
from typing import Annotated

import typer

from budwood.cli.bulk import RayOption, cluster_at
from budwood.cli.methods import (
    FineTuneOption,
    FormOption,
    MaxParametersOption,
    MethodOption,
    SamplingOption,
    chosen_method,
)
from budwood.cli.status import print_designs
from budwood.cli.terminal import ImagesArgument, ModelArgument, model_to_fill, progress, report_skipped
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
        str | None,
        typer.Option(
            metavar="NAME",
            help="For a new model: fast (default), fastest, accurate, efficientnetv2 or a weights folder.",
        ),
    ] = None,
    method: MethodOption = None,
    form: FormOption = None,
    max_parameters: MaxParametersOption = None,
    sampling: SamplingOption = False,
    fine_tune: FineTuneOption = None,
    ray: RayOption = None,
) -> None:
    """Learn labelled images, making the model if needed.

    Five images a class are enough to start. Teaching a known image again with another label corrects it.

    \b
    Examples:
      budwood teach line photos/
      budwood teach line night.csv --expert night
      budwood teach line empty-belt.mp4 --label empty
      budwood teach line photos/ --method ear --max-parameters 300000
      budwood teach line archive.csv --ray auto
    """
    from budwood.images.sources import count_frames

    chosen = chosen_method(method, form=form, max_parameters=max_parameters, sampling=sampling, fine_tune=fine_tune)
    with model_to_fill(model, encoder) as opened:
        total = count_frames([images])
        opened.encoder.load()  # a first download shows its own bar
        with (
            contextlib.nullcontext() if ray is None else cluster_at(ray) as cluster,
            progress("Learning", total) as advance,
        ):
            lesson = opened.teach if cluster is None else functools.partial(cluster.teach, opened)
            learned = lesson(images, label, expert=expert, method=chosen, progress=advance)
    print(plain(f"Version {learned.version}: {learned.summary}"))
    if method == "ear":
        print_designs(expert for expert in opened.status().experts if expert.name == learned.expert)
    report_skipped(learned.skipped)
