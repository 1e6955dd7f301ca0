"""One change that is being learned: its recent frames, and when to ask about them."""

import math
import operator
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from budwood.adaptation.evidence import FEWEST
from budwood.core.settings import Plan
from budwood.core.taps import Pixels, Taps
from budwood.drift.likeness import alike
from budwood.encoders.encoder import Encoder
from budwood.images.decode import Kept
from budwood.learning.choosing import choose
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Panel, Verdict
from budwood.store.database import Session
from budwood.store.inbox import Asked

BUFFER = 256  # frames
ROUND = 10  # questions
GATHERING = 15  # frames after the alarm, at most, to fill the first round
YOUNG = 120  # distinct frames; until then its expert knows too little to be trusted with an alarm
EASY_WINDOW = 20  # answers, of which
EASY_MISSES = 1  # at most this many differ from the suggestion when the change is as good as learned
LAST_LOOK = 200  # distinct frames
ENOUGH_IF_NOTHING_NEW = 20  # questions, where the answers fit an expert that knew their classes
SPOT_CHECKS = 3  # questions, where adapting seems to have been enough
REFINE_EVERY, REFINE_UNTIL = 200, 800  # distinct frames, which go on teaching a new expert after the questions end
DOUBTFUL, STRANGE = 0.7, 2.0  # the confidence below which, or the surprise above which, a frame is asked about at once
PACE, AHEAD = 0.5, 6  # such questions for each distinct frame, and how many there may be beyond that
# Where it asks at once, each run can open a change of its own, so one gets only a share of the questions.
PROMPT_SHARE, SPOT_SHARE = 0.7, 0.2  # after an alarm; after a spot check that was corrected
ADAPT_AT = (FEWEST, 40, YOUNG)  # distinct frames; a quick first try, and then better ones


@dataclass(frozen=True, slots=True)
class Glimpse:
    """A distinct frame, kept small in case it is asked about."""

    frame: int
    source: str
    taps: Taps
    kept: Kept
    pixels: Pixels | None = None  # exactly as the encoder saw it, while it may be adapted to
    appearance: int = 0  # shared by the frames of one thing, in video


@dataclass
class Episode:
    """The first round is asked at once, and each later one waits for more frames to choose among.

    The fields down to `asked` mirror the store, so a restart loses only the buffer.
    """

    id: int
    plan: Plan
    most: int  # questions
    known: dict[str, tuple[str, ...]]  # each expert's classes when the alarm was raised
    dismissed: bool = False
    expert: str | None = None  # the one that has learned its answers
    held: bool = False  # they are learned, in a version that awaits approval
    first_taps: Taps | None = None  # its first frames, until it has an expert
    asked: list[Asked] = field(default_factory=list)
    buffer: deque[Glimpse] = field(default_factory=lambda: deque(maxlen=BUFFER))
    unsaved: int = 0  # frames at the end of the buffer that the store has not seen
    gathering: int = 0  # frames for which it still takes whatever is strange
    seen: int = 0
    last_round: int = 0  # the value of `seen` then
    adapt_at: tuple[int, ...] = ()  # the values of `seen` at which adapting has yet to be tried
    adapted: bool = False  # its expert is an adaptation
    prompt: bool = False  # each doubtful frame is asked about as it comes, so no round is due
    refines: bool = False  # its expert is its own, and learns from unlabelled frames
    cured: bool = False  # nothing seems to be wrong, or to be wrong any longer, so a spot check will do

    def admit(self, glimpse: Glimpse) -> None:
        if not self.dismissed:
            self.buffer.append(glimpse if self.adapt_at else replace(glimpse, pixels=None))
            self.seen += 1
            self.unsaved = min(self.unsaved + 1, BUFFER)
            if self.seen >= ROUND:
                self.gathering = 0

    @property
    def wants_frames(self) -> bool:
        """An adapted expert's frames cost a second pass to keep, so none are while its questions wait."""
        return not self.dismissed and not (self.adapted and self.waiting and not self.adapt_at)

    @property
    def adapting_due(self) -> bool:
        return bool(self.adapt_at) and not self.gathering and (self.seen >= self.adapt_at[0] or self._past_adapting)

    @property
    def _past_adapting(self) -> bool:
        return self.dismissed or self.held or (self.expert is not None and not self.adapted)

    def take_try(self) -> list[Glimpse]:
        """The frames to adapt to, each once; none if there are too few, or answers have gone to a plain expert."""
        frames = [] if self._past_adapting else list({g.kept.digest: g for g in self.buffer}.values())
        self.adapt_at = () if self._past_adapting else tuple(seen for seen in self.adapt_at if seen > self.seen)
        if not self.adapt_at:
            self.buffer = deque((replace(glimpse, pixels=None) for glimpse in self.buffer), BUFFER)
        return frames if len(frames) >= FEWEST else []

    def resembles(self, taps: Taps) -> bool:
        """Whether an alarm on these frames is only this change again."""
        if self.first_taps is not None:
            return alike(taps, self.first_taps)
        return 0 < self.seen < YOUNG and alike(taps, Taps.join(glimpse.taps for glimpse in self.buffer))

    @property
    def waiting(self) -> bool:
        return self.held or any(question.status in ("open", "answered") for question in self.asked)

    @property
    def easy(self) -> bool:
        """Whether the suggestions are right even on the most doubtful frames."""
        last = [question for question in self.asked if question.label][-EASY_WINDOW:]
        return len(last) == EASY_WINDOW and sum(question.corrected for question in last) <= EASY_MISSES

    @property
    def spot_check(self) -> bool:
        """Whether a few questions will do. After one correction they will not."""
        return self.cured and not any(question.corrected for question in self.asked)

    @property
    def left(self) -> int:
        """How many more questions it may ask."""
        labels = {question.label for question in self.asked if question.label}
        if self.spot_check:
            return min(self.most, SPOT_CHECKS) - len(self.asked)
        nothing_new = self.expert in self.known and labels.issubset(self.known[self.expert])
        nothing_new = nothing_new and self.plan.reason != "labels"
        most = math.ceil(self.most * (SPOT_SHARE if self.cured else PROMPT_SHARE)) if self.prompt else self.most
        return (min(most, ENOUGH_IF_NOTHING_NEW) if nothing_new else most) - len(self.asked)

    @property
    def due(self) -> bool:
        if self.dismissed or self.gathering or self.waiting or not self.unsaved or self.left <= 0 or self.answered:
            return False
        if not self.asked:
            return True
        if self.easy or self.prompt or not any(question.label for question in self.asked[-ROUND:]):
            return self.seen - self.last_round >= LAST_LOOK  # for rare classes, or for a person to return
        return self.seen - self.last_round >= 5 + len(self.asked) // 2

    @property
    def in_runs(self) -> bool:
        """Whether the answers show that one class mostly follows itself."""
        labels = [question.label for question in sorted(self.asked, key=lambda asked: asked.frame) if question.label]
        return len(labels) > 4 and 3 * sum(map(operator.eq, labels, labels[1:])) > 2 * len(labels)

    def wants_at_once(self, verdict: Verdict) -> bool:
        room = self.left > 0 and len(self.asked) < ROUND + AHEAD + PACE * self.seen and not self.waiting
        willing = bool(self.asked and self.asked[-1].label) and not self.answered and not self.spot_check
        return room and willing and (verdict.confidence < DOUBTFUL or verdict.surprise > STRANGE)

    @property
    def answered(self) -> bool:
        """Whether it has no more to ask."""
        if self.dismissed or self.waiting or self.expert is None or (self.adapted and self.adapt_at):
            return False
        return self.left <= 0 or (self.easy and self.last_round >= LAST_LOOK)

    @property
    def refining_due(self) -> bool:
        enough = self.unsaved >= (1 if self.seen >= REFINE_UNTIL else REFINE_EVERY)
        return self.refines and enough and self.answered

    @property
    def finished(self) -> bool:
        return self.answered and not (self.refines and (self.seen < REFINE_UNTIL or self.unsaved))

    @property
    def round(self) -> int:
        """How many to ask next. The frames of one thing are worth a question or two, however many there are."""
        things = {glimpse.appearance for glimpse in list(self.buffer)[-self.unsaved :]}
        return min(ROUND, self.left, 2 * len(things))

    def pick(self, panel: Panel, encoder: Encoder, most: int) -> list[tuple[Glimpse, str]]:
        """The frames of the next round, each with a suggested answer."""
        frames = self._frames(panel, encoder)
        done = {question.digest for question in self.asked}
        expert = self.expert if self.expert in panel.experts else None
        taps = Taps.join(glimpse.taps for glimpse in frames)
        verdicts = panel.verdicts(taps, expert)
        # A strange frame is doubtful too, however sure the expert is among the classes that it knows.
        doubt = np.array([1.02 - v.confidence * (v.surprise < UNFAMILIAR_SURPRISE) for v in verdicts])
        asked = np.array([glimpse.kept.digest in done for glimpse in frames])
        chosen = choose(taps.late, doubt, asked, most)
        return [(frames[row], verdicts[row].label) for row in chosen]

    def _frames(self, panel: Panel, encoder: Encoder) -> list[Glimpse]:
        """Each picture once. Those seen before an expert that reads maps arrived are given theirs."""
        frames = {glimpse.kept.digest: glimpse for glimpse in self.buffer}.values()
        return [replace(g, taps=encoder.recall(g.kept)) if panel.reads_maps and not g.taps.maps else g for g in frames]


class BufferEpisode(Episode):
    """EAR's way: collect the next `most` frames whatever they show, and ask about them all at once."""

    def admit(self, glimpse: Glimpse) -> None:
        if not self.dismissed and not self.asked and len(self.buffer) < self.most:
            self.buffer.append(glimpse)
            self.unsaved = len(self.buffer)
            self.gathering = self.most - len(self.buffer)

    @property
    def due(self) -> bool:
        return bool(self.buffer) and not (self.dismissed or self.gathering or self.asked)

    @property
    def answered(self) -> bool:
        return bool(self.asked) and not (self.dismissed or self.waiting)

    @property
    def round(self) -> int:
        return len(self.buffer)

    def pick(self, panel: Panel, encoder: Encoder, most: int) -> list[tuple[Glimpse, str]]:
        return [(glimpse, panel.decide(glimpse.taps).label) for glimpse in self._frames(panel, encoder)[:most]]


def save_glimpses(session: Session, change: int, glimpses: Sequence[Glimpse]) -> None:
    for glimpse in glimpses:
        session.pictures.put(glimpse.kept.digest, glimpse.taps)
    session.inbox.add_glimpses(change, (glimpse.kept.digest for glimpse in glimpses))
