"""Routing on a stream, where the frames before are evidence too."""

from collections import Counter, deque
from typing import Protocol

import numpy as np

from budwood.core.settings import Routing
from budwood.core.taps import Floats, Taps, softmax
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Panel, Verdict

SWITCH_CHANCE = 1e-3
MOST_EVIDENCE = 5.0  # from one frame, so that no single frame switches the filter
SURE = 0.99
VOTERS = 50
AT_HOME = 1.5  # the surprise below which an expert plainly knows a frame


class Route(Protocol):
    """Remembers one stream. It holds names, so it carries over to a new version of the panel."""

    def answer(self, panel: Panel, taps: Taps, task: str | None) -> Verdict: ...


class Instant:
    """Each frame by itself, as `predict` does."""

    def answer(self, panel: Panel, taps: Taps, task: str | None) -> Verdict:
        return panel.decide(taps)


class Vote:
    """EAR's slow routing: the majority of the last 50 choices. A tie keeps the current expert."""

    def __init__(self) -> None:
        self._votes: deque[str] = deque(maxlen=VOTERS)
        self._current = ""

    def answer(self, panel: Panel, taps: Taps, task: str | None) -> Verdict:
        self._votes.append(list(panel.experts)[panel.evidence(taps).argmax()])
        tally = Counter(self._votes)
        self._current = max(panel.experts, key=lambda name: (tally[name], name == self._current))
        return panel.ask(self._current, taps)


class Sticky:
    """A hidden Markov filter that expects to stay where it is, and so switches after two or three frames."""

    def __init__(self) -> None:
        self._belief: dict[str, float] = {}

    @property
    def sure_of(self) -> str | None:
        return next((name for name, belief in self._belief.items() if belief > SURE), None)

    def answer(self, panel: Panel, taps: Taps, task: str | None, known: Verdict | None = None) -> Verdict:
        names = list(panel.experts)
        if len(names) == 1:
            self._belief = {names[0]: 1.0}
            return panel.ask(names[0], taps, known)
        evidence = panel.evidence(taps)[0]
        # An expert that was grown just now is as likely as the one that was answering.
        prior = np.array([self._belief.get(name, 1.0) for name in names]) + SWITCH_CHANCE
        belief = softmax(np.log(prior) + np.maximum(evidence, -MOST_EVIDENCE))
        self._belief = dict(zip(names, belief.tolist(), strict=True))
        current, likeliest = belief.argmax(), evidence.argmax()
        verdict = panel.ask(names[current], taps, known)
        if current != likeliest and verdict.surprise > UNFAMILIAR_SURPRISE:
            # A lone frame of another situation, such as a rare part, goes to the expert that knows it.
            other = panel.ask(names[likeliest], taps)
            if other.surprise < AT_HOME or (
                evidence[current] < -MOST_EVIDENCE and other.surprise < UNFAMILIAR_SURPRISE
            ):
                return other
        return verdict


class Told:
    """The oracle: each frame names its task. That is an expert's name, or the expert its frames have favoured."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str | None, tuple[str, ...]], Floats] = {}

    def answer(self, panel: Panel, taps: Taps, task: str | None) -> Verdict:
        if task is not None and task in panel.experts:
            return panel.ask(task, taps)
        if task is None:
            return panel.decide(taps)
        key = task, tuple(panel.experts)
        self._totals[key] = self._totals.get(key, 0) + softmax(panel.evidence(taps)[0])
        return panel.ask(key[1][self._totals[key].argmax()], taps)


ROUTES: dict[Routing, type[Route]] = {"sticky": Sticky, "vote": Vote, "instant": Instant, "oracle": Told}
