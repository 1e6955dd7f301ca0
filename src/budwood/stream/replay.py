"""Rehearsal: a labelled recording answers its own questions."""

from collections.abc import Iterable, Iterator

from budwood.core.errors import InputError
from budwood.core.values import Change, Question
from budwood.images.frames import Frame

SETTLING = 50  # frames


class Replay:
    """An oracle and a confirmer that read the `label` and `task` of the frames passing through."""

    def __init__(self, whole: Iterable[Frame] = ()) -> None:
        """`whole` is the recording again, read only if questions from an earlier run need frames still to come."""
        self._whole = whole
        self._labels: dict[str, str | None] = {}  # by source
        self._runs: list[int] = []  # the frame at which each run of one task began
        self._confirmed: int | None = None

    def record(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        task, labelled, number = None, False, -1
        for number, frame in enumerate(frames):
            self._labels[frame.source] = frame.label
            labelled = labelled or frame.label is not None
            if frame.task is not None and frame.task != task:
                task = frame.task
                self._runs.append(number)
            yield frame
        if number >= 0 and not labelled:
            raise InputError("A replay needs labels: give a folder of class folders, or a table with a 'label' column.")

    def answer(self, questions: list[Question]) -> list[str | None]:
        if any(question.source not in self._labels for question in questions):
            self._labels |= {frame.source: frame.label for frame in self._whole}
        return [self._labels.get(question.source) for question in questions]

    def confirm(self, change: Change) -> bool:
        """Without tasks every alarm is real. With them, the first of each run is.

        The recording's first task counts as known once it has gone 50 frames without an alarm.
        """
        run = max((start for start in self._runs if start <= change.frame), default=None)
        if run is None:
            return True
        real = run != self._confirmed and (run > 0 or change.since < SETTLING)
        self._confirmed = run
        return real
