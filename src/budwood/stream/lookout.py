"""What a stream asks about with no alarm: spot checks, rare newcomers, and runs in worse pictures."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from budwood.core.settings import Reason
from budwood.core.values import Change, Event
from budwood.drift.appearances import Appearance
from budwood.drift.oddities import Oddities, Oddity
from budwood.drift.runs import RUN, Runs
from budwood.encoders.encoder import Sighting
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Verdict
from budwood.stream.asker import Asker, optional
from budwood.stream.episode import Glimpse
from budwood.stream.learner import Learner
from budwood.stream.mirror import Mirror
from budwood.stream.seeing import Seer

SURE = 0.8  # a suggestion this confident is seldom corrected
PATIENCE = 10_000  # frames, for the next of a class that was corrected, or for its answer
RUN_PATIENCE = RUN // 2  # frames
CORRECTIONS = 4  # in a row, of one class, which show that its label has changed


@dataclass(frozen=True, slots=True)
class Judged:
    """A frame with its answer."""

    frame: int
    seen: Sighting
    verdict: Verdict
    appearance: int

    def glimpse(self, seer: Seer) -> Glimpse:
        return seer.glimpse(self.frame, self.seen, self.appearance)


class Lookout:
    """Of one stream. Its questions wait until the alarm rests, so that the start of a change is left to that."""

    def __init__(self, mirror: Mirror, learner: Learner, asker: Asker, spot_check_every: int) -> None:
        self._mirror, self._learner, self._asker, self._every = mirror, learner, asker, spot_check_every
        self._random = random.Random(0)
        self._until_check = self._gap()
        self._oddities = Oddities[Judged]()
        self._runs: dict[str, tuple[str, Runs]] = {}  # by expert, with the variant that it saw them through
        self._lately: deque[Judged] = deque(maxlen=RUN // 2)
        self._run: list[Judged] = []  # the end of one that is to be checked
        self._run_waits = 0  # frames more
        self._wanted: dict[Reason, Judged] = {}
        self._checked: tuple[int, Judged] | None = None  # a confident spot check, until it is answered
        self._corrected: list[Judged] = []

    def _gap(self) -> int:
        return round(self._every * self._random.uniform(0.5, 1.5))

    def note(self, latest: Judged, appearance: Appearance, *, distinct: bool) -> None:
        mirror, verdict = self._mirror, latest.verdict
        if verdict.nearest is None:  # an `ear` expert, which one more answer would have to train again
            return
        variant = (expert := mirror.panel.experts[verdict.expert]).variant
        late = latest.seen.taps.through(variant).late[0]
        if verdict.expert not in mirror.learning_experts():
            odd = Oddity(appearance.number, late, verdict.nearest, verdict.surprise, latest)
            if found := self._oddities.update(odd, appearance.age, expert.distinct):
                self._wanted["oddity"] = found
        if not distinct:
            return
        self._until_check -= 1
        if self._every and self._until_check <= 0:
            self._wanted["check"], self._until_check = latest, self._gap()
        if self._corrected and latest.frame > self._corrected[-1].frame + PATIENCE:
            self._checked, self._corrected = None, []
        if self._corrected and not self._checked and verdict.label == self._corrected[0].verdict.label:
            self._wanted["recheck"] = latest
        if verdict.surprise < UNFAMILIAR_SURPRISE and verdict.expert in mirror.panel.derived:
            # In worse pictures a new class can pass for a known one, so each class's first run gets a spot check.
            if self._runs.get(verdict.expert, ("",))[0] != variant.identity:
                self._runs[verdict.expert] = variant.identity, Runs()
            self._lately.append(latest)
            if self._runs[verdict.expert][1].update(late, verdict.label):
                self._run, self._run_waits = list(self._lately), RUN_PATIENCE

    def stand_down(self) -> None:
        """An alarm has sounded, and will ask its own questions."""
        self._wanted.clear()
        self._checked, self._corrected, self._run = None, [], []

    def check_run(self, *, calm: bool) -> None:
        """A run may be the start of a change, so a suspicious alarm has a few frames in which to claim it."""
        self._run_waits -= 1
        if self._run and (calm or self._run_waits < 0):
            run, self._run = self._run, []
            with optional():
                if self._learner.has_room(run[-1].verdict.expert):
                    self._learner.begin([judged.glimpse(self._mirror.seer) for judged in run], None, spot_check=True)

    def ask(self, frame: int) -> Iterator[Event]:
        while self._wanted:
            reason, judged = self._wanted.popitem()
            verdict = judged.verdict
            asked = yield from self._asker.ask_aside(frame, judged.glimpse(self._mirror.seer), verdict, reason)
            if asked and (
                reason == "recheck" or (reason == "check" and verdict.confidence >= SURE and not self._corrected)
            ):
                self._checked = asked, judged
        if self._checked and (wrong := self._asker.was_corrected(self._checked[0])) is not None:
            self._corrected = [*self._corrected, self._checked[1]] if wrong else []
            self._checked = None
            if len(self._corrected) == CORRECTIONS:
                yield from self._labels_have_changed(frame)

    def _labels_have_changed(self, frame: int) -> Iterator[Event]:
        (first, *_, last), self._corrected = self._corrected, []
        verdict, learner = last.verdict, self._learner
        novelty = verdict.surprise / UNFAMILIAR_SURPRISE
        change = Change(frame, first.frame, last.seen.frame.source, verdict.expert, novelty, "labels")
        yield Event("change", frame, change=change)
        if learner.has_room(verdict.expert):
            learner.begin([last.glimpse(self._mirror.seer)], None, reason="labels", expert=verdict.expert)
