"""Noticing change as EAR does: a window of OOD scores, the oracle's word on the alarm, then a buffer."""

import statistics
from collections import deque
from collections.abc import Iterator

from budwood.core.settings import WatchSettings
from budwood.core.values import Change, Confirm, Event
from budwood.drift.window import FRAMES, Window
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.stream.learner import Learner
from budwood.stream.lookout import Judged
from budwood.stream.mirror import Mirror


class WindowMonitor:
    def __init__(self, mirror: Mirror, learner: Learner, settings: WatchSettings, confirm: Confirm | None) -> None:
        self._mirror, self._learner, self._learns, self._confirm = mirror, learner, settings.learn, confirm
        self._alarm = Window()
        self._lately: deque[tuple[Judged, float]] = deque(maxlen=FRAMES)  # each with the least surprise at it

    def forget_old_views(self) -> None:
        self._alarm.reset()

    def note(self, latest: Judged) -> Iterator[Event]:
        mirror = self._mirror
        if episode := mirror.gathering():
            episode.admit(latest.glimpse(mirror.seer))
            return
        surprise = float(mirror.panel.surprises(latest.seen.taps).min())
        self._lately.append((latest, surprise))
        if not self._alarm.update(surprise):
            return
        window, surprises = zip(*self._lately, strict=True)
        novelty = statistics.median(surprises) / UNFAMILIAR_SURPRISE
        change = Change(latest.frame, window[0].frame, latest.seen.frame.source, latest.verdict.expert, novelty)
        # The start of the window may be from before the change.
        if self._learns and self._learner.absorb([judged.glimpse(mirror.seer) for judged in window[-FRAMES // 2 :]]):
            return
        yield Event("change", latest.frame, change=change)
        if self._learns and (self._confirm is None or self._confirm(change)):
            self._learner.begin([latest.glimpse(mirror.seer)], None)
