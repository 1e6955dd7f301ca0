"""The options that choose a method, which `teach` and `watch` share."""

import enum
from typing import Annotated, Any

import typer

from budwood.core.errors import InputError
from budwood.core.settings import Ear, Method

EAR_PANEL = "With --method ear"


class Form(enum.StrEnum):
    searched = "searched"
    final = "final"
    all = "all"


class FineTune(enum.StrEnum):
    none = "none"
    last = "last"
    all = "all"


MethodOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="For a new expert: kernel (default), or ear, which needs torch.")
]
FormOption = Annotated[
    Form | None,
    typer.Option(
        help="Search for adaptors (default), or put one on the final tap or on all.", rich_help_panel=EAR_PANEL
    ),
]
MaxParametersOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Keep the adaptors within N parameters.", rich_help_panel=EAR_PANEL),
]
SamplingOption = Annotated[
    bool, typer.Option("--sampling", help="Draw each bit at random, as the paper does.", rich_help_panel=EAR_PANEL)
]
FineTuneOption = Annotated[
    FineTune | None,
    typer.Option(help="In a new model, first tune the encoder's last stage or all of it.", rich_help_panel=EAR_PANEL),
]


def chosen_method(name: str | None, **options: Any) -> Method | None:
    """The method's name, or its settings if any of EAR's options was given."""
    given = {key: value.value if isinstance(value, enum.Enum) else value for key, value in options.items() if value}
    if given and name != "ear":
        raise InputError(f"--{next(iter(given)).replace('_', '-')} goes with --method ear.")
    return Ear(**given) if given else name
