"""What a user can set about a watch."""

from dataclasses import dataclass
from typing import Literal, TypedDict, get_args

from budwood.core.errors import InputError

Routing = Literal["sticky", "vote", "instant", "oracle"]


class WatchOptions(TypedDict, total=False):
    """The settings below, as keyword arguments."""

    routing: Routing
    alarm_budget: int
    max_questions: int
    learn: bool


@dataclass(frozen=True, slots=True)
class WatchSettings:
    """The defaults serve all data."""

    routing: Routing = "sticky"
    alarm_budget: int = 10_000  # about one false alarm in this many distinct frames
    max_questions: int = 100  # for one change
    learn: bool = True  # if not, report changes and leave the model alone

    def __post_init__(self) -> None:
        if self.routing not in get_args(Routing):
            raise InputError(f"routing is {self.routing!r}; choose one of {', '.join(get_args(Routing))}.")
        if self.alarm_budget < 10:
            raise InputError(f"alarm_budget is {self.alarm_budget}; it must be at least 10 frames.")
        if self.max_questions < 1:
            raise InputError(f"max_questions is {self.max_questions}; to ask nothing, turn learning off.")
