"""Noticing change: each frame's surprise goes to the alarm, and the frames go where they are wanted."""

import itertools
import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from budwood.core.settings import Reason, WatchSettings
from budwood.core.values import Change, Confirm, Event
from budwood.drift.agreement import Agreement
from budwood.drift.appearances import Appearances
from budwood.drift.creep import Creep
from budwood.drift.cusum import Cusum
from budwood.drift.oddities import STAYING
from budwood.drift.repeats import Repeats
from budwood.encoders.encoder import Sighting
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Verdict
from budwood.stream.asker import Asker
from budwood.stream.learner import Learner
from budwood.stream.lookout import Judged, Lookout
from budwood.stream.mirror import Mirror

MOST_SUSPECTS = 64


class Monitor:
    def __init__(
        self, mirror: Mirror, learner: Learner, asker: Asker, settings: WatchSettings, confirm: Confirm | None
    ) -> None:
        self._mirror, self._learner, self._asker = mirror, learner, asker
        self._learns, self._confirm = settings.learn, confirm
        self._alarm = Cusum(settings.alarm_budget)
        self._repeats, self._appearances, self._creep = Repeats(), Appearances(), Creep()
        self._lookout = Lookout(mirror, learner, asker, settings.spot_check_every)
        self._agreement = Agreement()
        self._suspects: deque[Judged] = deque(maxlen=MOST_SUSPECTS)  # distinct, since the alarm last rested
        self._calm: Sighting | None = None  # the last frame at which the alarm rested
        self._overdue = False  # the alarm has sounded, but the store was busy

    def forget_old_views(self) -> None:
        """Drop what was gathered under the experts of the version before."""
        self._agreement = Agreement()
        if not self._learns:
            self._alarm.reset()

    def note(self, answered: Judged) -> Iterator[Event]:
        mirror, verdict = self._mirror, self._most_familiar(answered)
        expert = mirror.panel.experts[verdict.expert]
        repeat = self._repeats.update(answered.seen.taps.late[0], expert.grain)
        stroke = self._appearances.stroke(answered.seen.taps.early[0], answered.seen.variant.identity)
        appearance = self._appearances.update(repeat, verdict.surprise, verdict.nearest, verdict.moved, stroke=stroke)
        surprise = verdict.surprise
        if repeat.distinct and not repeat.follows and verdict.direction is not None:
            shared = self._agreement.update(verdict.expert, verdict.direction, verdict.label, expert.distinct)
            surprise = max(surprise, shared)
        latest = replace(answered, verdict=replace(verdict, surprise=surprise), appearance=appearance.number)

        if episode := mirror.gathering():
            episode.gathering -= 1
            if repeat.distinct and (surprise > 1 or episode.plan.reason == "labels"):
                episode.admit(latest.glimpse(mirror.seer))
            return
        if self._learns:
            self._lookout.note(replace(latest, verdict=answered.verdict), appearance, distinct=repeat.distinct)
        sounds = self._alarm.update(surprise, appearance.weight)
        fresh = self._learns and appearance.age == 0 and repeat.distinct and not sounds
        if fresh and (episode := self._asker.wanting_at_once(verdict, video=repeat.video)):
            yield from self._asker.ask_at_once(latest.frame, episode, latest.glimpse(mirror.seer), verdict.label)
            return
        if repeat.distinct or (not self._suspects and not self._alarm.resting):
            self._suspects.append(latest)
        yield from self._follow_alarm(latest, sounds=sounds)
        self._lookout.check_run(calm=self._alarm.resting)
        if self._learns and (self._alarm.resting or appearance.age >= STAYING):
            yield from self._lookout.ask(latest.frame)

    def _most_familiar(self, answered: Judged) -> Verdict:
        """The router knows little of an expert that is still learning, so that one is asked about a strange frame."""
        mirror, answer = self._mirror, answered.verdict
        names = [name for name in mirror.learning_experts() if name != answer.expert] if answer.surprise > 1 else []
        others = (mirror.panel.ask(name, mirror.seer.complete(answered.seen).taps) for name in names)
        return min([answer, *others], key=lambda verdict: verdict.surprise)

    def _follow_alarm(self, latest: Judged, *, sounds: bool) -> Iterator[Event]:
        if self._alarm.resting:  # cleared: they belong to the situation that answered them
            self._calm, self._overdue = latest.seen, False
            while self._suspects:
                self._clear(self._suspects.popleft())
        elif sounds or self._overdue:
            self._overdue = self._learns and self._mirror.must_wait()
            if not self._overdue:
                yield from self._sound(latest)

    def _clear(self, suspect: Judged) -> None:
        verdict = suspect.verdict
        if verdict.offset is not None:
            self._creep.update(verdict.expert, verdict.offset)
        if episode := self._mirror.episode_of(verdict.expert):
            episode.admit(suspect.glimpse(self._mirror.seer))

    def _sound(self, latest: Judged) -> Iterator[Event]:
        learner, suspects, expert = self._learner, list(self._suspects), latest.verdict.expert
        surprise = statistics.median(suspect.verdict.surprise for suspect in suspects)
        # The first suspects may be odd frames from before the change.
        least = max(0.8 * surprise, 0.55 * statistics.median(suspect.verdict.surprise for suspect in suspects[-3:]))
        suspects = list(itertools.dropwhile(lambda suspect: suspect.verdict.surprise < least, suspects))
        offsets = [s.verdict.offset for s in suspects if s.verdict.expert == expert and s.verdict.offset is not None]
        reason: Reason = "drift" if self._creep.led_to(expert, offsets) else "change"
        novelty = surprise / UNFAMILIAR_SURPRISE
        change = Change(latest.frame, suspects[0].frame, latest.seen.frame.source, expert, novelty, reason)
        if not self._learns:
            yield Event("change", latest.frame, change=change)
            return
        self._alarm.reset()
        self._suspects.clear()
        self._lookout.stand_down()
        glimpses = [suspect.glimpse(self._mirror.seer) for suspect in suspects]
        if learner.absorb(glimpses):
            return
        yield Event("change", latest.frame, change=change)
        real = self._confirm is None or self._confirm(change)
        if reason == "drift" and not learner.drift_is_unanswered():
            for offset in offsets:  # the next step starts from here
                self._creep.update(expert, offset)
            learner.begin(glimpses, self._calm, real=real, spot_check=True, reason=reason, expert=expert)
        else:
            learner.begin(glimpses, self._calm, real=real)
