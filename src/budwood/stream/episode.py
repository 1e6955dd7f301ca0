"""One change that is being learned: its recent frames, and when to ask about them."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from budwood.core.taps import Taps
from budwood.images.decode import Kept
from budwood.learning.choosing import choose
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Panel
from budwood.store.inbox import Asked

BUFFER = 256  # frames
ROUND = 10  # questions
EASY_WINDOW = 20  # answers, of which
EASY_MISSES = 1  # at most this many differ from the suggestion when the change is as good as learned
LAST_LOOK = 200  # distinct frames


@dataclass(frozen=True, slots=True)
class Glimpse:
    """A distinct frame, kept small in case it is asked about."""

    frame: int
    source: str
    taps: Taps
    kept: Kept


@dataclass
class Episode:
    """The first round is asked at once, and each later one waits for more frames to choose among.

    The fields down to `asked` mirror the store, so a restart loses only the buffer.
    """

    id: int
    dismissed: bool = False
    expert: str | None = None  # the one that has learned its answers
    taps: Taps | None = None  # what it looks like, until it has an expert
    asked: list[Asked] = field(default_factory=list)
    buffer: deque[Glimpse] = field(default_factory=lambda: deque(maxlen=BUFFER))
    unsaved: int = 0  # frames at the end of the buffer that the store has not seen
    seen: int = 0
    last_round: int = 0  # the value of `seen` then

    def admit(self, glimpse: Glimpse) -> None:
        if not self.dismissed:
            self.buffer.append(glimpse)
            self.seen += 1
            self.unsaved = min(self.unsaved + 1, BUFFER)

    @property
    def waiting(self) -> bool:
        return any(question.status == "open" for question in self.asked)

    @property
    def easy(self) -> bool:
        """Whether the suggestions are right even on the most doubtful frames."""
        last = [question for question in self.asked if question.label][-EASY_WINDOW:]
        return len(last) == EASY_WINDOW and sum(q.label != q.suggestion for q in last) <= EASY_MISSES

    def due(self, most: int) -> bool:
        if self.dismissed or self.waiting or not self.unsaved or len(self.asked) >= most:
            return False
        if not self.asked:
            return True
        if self.easy or not any(question.label for question in self.asked[-ROUND:]):
            return self.seen - self.last_round >= LAST_LOOK  # for rare classes, or for a person to return
        return self.seen - self.last_round >= 5 + len(self.asked) // 2

    def finished(self, most: int) -> bool:
        if self.dismissed or self.waiting or self.expert is None:
            return False
        return len(self.asked) >= most or (self.easy and self.last_round >= LAST_LOOK)

    def pick(self, panel: Panel, most: int) -> list[tuple[Glimpse, str]]:
        """The frames of the next round, each with a suggested answer."""
        frames = list({glimpse.kept.digest: glimpse for glimpse in self.buffer}.values())
        done = {question.digest for question in self.asked}
        expert = self.expert if self.expert in panel.experts else None
        verdicts = [panel.ask(expert, g.taps) if expert else panel.decide(g.taps) for g in frames]
        # A strange frame is doubtful too, however sure the expert is among the classes that it knows.
        doubt = np.array([1.02 - v.confidence * (v.surprise < UNFAMILIAR_SURPRISE) for v in verdicts])
        late = np.concatenate([glimpse.taps.late for glimpse in frames])
        asked = np.array([glimpse.kept.digest in done for glimpse in frames])
        chosen = choose(late, doubt, asked, min(ROUND, most - len(self.asked)))
        return [(frames[row], verdicts[row].label) for row in chosen]
