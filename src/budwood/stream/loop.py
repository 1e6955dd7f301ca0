"""The watch loop: predict, notice change, ask, learn, route."""

import itertools
import statistics
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from budwood.core.settings import Reason, WatchSettings
from budwood.core.values import Change, Confirm, Event, Unreadable
from budwood.core.variants import PLAIN
from budwood.drift.agreement import Agreement
from budwood.drift.appearances import Appearances
from budwood.drift.creep import Creep
from budwood.drift.cusum import Cusum
from budwood.drift.oddities import STAYING
from budwood.drift.repeats import Repeats
from budwood.drift.window import FRAMES, Window
from budwood.encoders.encoder import Sighting
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Panel, Verdict
from budwood.routing.routes import ROUTES, Sticky
from budwood.stream.episode import Glimpse
from budwood.stream.learner import Learner
from budwood.stream.lookout import Judged, Lookout

MOST_SUSPECTS = 64


class Watch:
    """The state of one stream."""

    def __init__(self, learner: Learner, settings: WatchSettings, confirm: Confirm | None) -> None:
        self._learner, self._settings, self._confirm = learner, settings, confirm
        self._route = ROUTES[settings.route]()
        self._window = Window()  # the alarm of EAR's loop
        self._alarm = Cusum(settings.alarm_budget)
        self._repeats, self._appearances, self._creep = Repeats(), Appearances(), Creep()
        self._lookout = Lookout(learner, settings.spot_check_every)
        self._agreement = Agreement()
        self._suspects: deque[Judged] = deque(maxlen=MOST_SUSPECTS)  # distinct, since the alarm last rested
        self._calm: Sighting | None = None  # the last frame at which the alarm rested
        self._overdue = False  # the alarm has sounded, but the store was busy
        self._blank = False
        self._staying = ""  # the expert that the route is sure of

    def run(self, sightings: Iterable[Sighting | Unreadable]) -> Iterator[Event]:
        if self._settings.learn:
            yield from self._learner.resume(0)
        frame = 0
        for frame, seen in enumerate(sightings):
            if isinstance(seen, Unreadable):
                yield Event("source", frame, problem=seen)
            else:
                yield from self.step(frame, seen)
        if episode := self._learner.gathering():  # the stream ended just after an alarm
            episode.gathering = 0
        if self._settings.learn:
            yield from self._learner.adapt_if_due(frame)
            yield from self._learner.ask_if_due(frame, last=True)

    def step(self, frame: int, seen: Sighting) -> Iterator[Event]:
        """One frame's prediction, and then whatever it sets off."""
        learner = self._learner
        panel = learner.panel
        seen, verdict = self._answer(panel, seen)
        yield Event("prediction", frame, prediction=verdict.prediction(seen.frame), truth=seen.frame.label)

        if verdict.surprise > UNFAMILIAR_SURPRISE and seen.blank:  # a covered lens is reported, never learned
            if not self._blank:
                source = seen.frame.source
                yield Event("source", frame, problem=Unreadable(source, f"{source} is blank"), blank=True)
            self._blank = True
        else:
            self._blank = False
            monitor = self._monitor_window if self._settings.loop == "ear" else self._monitor
            yield from monitor(Judged(frame, seen, verdict, frame))
        if self._settings.learn:
            yield from learner.adapt_if_due(frame)
            yield from learner.ask_if_due(frame)
            yield from learner.refine_if_due(frame)
            learner.settle_finished()
            yield from learner.keep_budgets(frame)
        yield from learner.poll(frame)
        if learner.panel is not panel:
            self._forget_old_views()

    def _answer(self, panel: Panel, seen: Sighting) -> tuple[Sighting, Verdict]:
        """While an adapted expert finds the frames familiar, only its variant of the encoder is run."""
        if self._staying in panel.experts and (variant := panel.experts[self._staying].variant):
            verdict = panel.ask(self._staying, seen.taps)
            if verdict.surprise < UNFAMILIAR_SURPRISE:
                return replace(seen, taps=seen.taps.through(variant), variant=variant), verdict
        seen = self._learner.seer.complete(seen)
        verdict = self._route.answer(panel, seen.taps, seen.frame.task)
        if isinstance(self._route, Sticky):
            self._staying = self._route.sure_of or ""
            self._learner.seer.ahead = panel.experts[self._staying].variant if self._staying else PLAIN
        return seen, verdict

    def _glimpse(self, suspect: Judged) -> Glimpse:
        return suspect.glimpse(self._learner)

    def _forget_old_views(self) -> None:
        """Drop what was gathered under the experts of the version before."""
        self._staying = ""
        self._agreement = Agreement()
        if not self._settings.learn:
            self._alarm.reset()
        if self._settings.loop == "ear":
            self._window.reset()
            self._route = ROUTES[self._settings.route]()

    def _monitor_window(self, latest: Judged) -> Iterator[Event]:
        """EAR's way: a window of OOD scores, the oracle's word on the alarm, then a buffer."""
        learner = self._learner
        if episode := learner.gathering():
            episode.admit(self._glimpse(latest))
            return
        surprise = float(learner.panel.surprises(latest.seen.taps).min())
        self._suspects.append(replace(latest, verdict=replace(latest.verdict, surprise=surprise)))
        if not self._window.update(surprise):
            return
        window = list(self._suspects)[-FRAMES:]
        novelty = statistics.median(suspect.verdict.surprise for suspect in window) / UNFAMILIAR_SURPRISE
        change = Change(latest.frame, window[0].frame, latest.seen.frame.source, latest.verdict.expert, novelty)
        # The start of the window may be from before the change.
        if self._settings.learn and learner.absorb([self._glimpse(suspect) for suspect in window[-FRAMES // 2 :]]):
            return
        yield Event("change", latest.frame, change=change)
        if self._settings.learn and (self._confirm is None or self._confirm(change)):
            learner.begin([self._glimpse(latest)], None)

    def _monitor(self, latest: Judged) -> Iterator[Event]:
        learner, taps, answer = self._learner, latest.seen.taps, latest.verdict
        if answer.surprise > 1:  # the router knows little of an expert that is still learning
            names = [name for name in learner.learning_experts() if name != answer.expert]
            others = (learner.panel.ask(name, learner.seer.complete(latest.seen).taps) for name in names)
            latest = replace(latest, verdict=min([answer, *others], key=lambda verdict: verdict.surprise))
        verdict, expert = latest.verdict, learner.panel.experts[latest.verdict.expert]
        repeat = self._repeats.update(taps.late[0], expert.grain)
        appearance = self._appearances.update(repeat, verdict.surprise, verdict.nearest, verdict.moved)
        latest = replace(latest, appearance=appearance.number)
        if self._settings.learn and not learner.gathering():
            self._lookout.note(replace(latest, verdict=answer), appearance, distinct=repeat.distinct)
        if repeat.distinct and not repeat.follows and verdict.direction is not None:
            shared = self._agreement.update(verdict.expert, verdict.direction, verdict.label, expert.distinct)
            latest = replace(latest, verdict=replace(verdict, surprise=max(verdict.surprise, shared)))
        if episode := learner.gathering():
            episode.gathering -= 1
            if repeat.distinct and (latest.verdict.surprise > 1 or episode.plan.reason == "labels"):
                episode.admit(self._glimpse(latest))
            return
        sounds = self._alarm.update(latest.verdict.surprise, appearance.weight)
        fresh = self._settings.learn and appearance.age == 0 and repeat.distinct and not sounds
        if fresh and (episode := learner.wanting_at_once(verdict, video=repeat.video)):
            yield from learner.ask_at_once(latest.frame, episode, self._glimpse(latest), verdict.label)
            return
        if repeat.distinct or (not self._suspects and not self._alarm.resting):
            self._suspects.append(latest)
        if self._alarm.resting:  # cleared: they belong to the situation that answered them
            self._calm, self._overdue = latest.seen, False
            while self._suspects:
                self._clear(self._suspects.popleft())
        elif sounds or self._overdue:
            self._overdue = self._settings.learn and learner.must_wait()
            if not self._overdue:
                yield from self._sound(latest)
        if self._settings.learn and (self._alarm.resting or appearance.age >= STAYING):
            yield from self._lookout.ask(latest.frame)

    def _clear(self, suspect: Judged) -> None:
        verdict = suspect.verdict
        if verdict.offset is not None:
            self._creep.update(verdict.expert, verdict.offset)
        if episode := self._learner.episode_of(verdict.expert):
            episode.admit(self._glimpse(suspect))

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
        if not self._settings.learn:
            yield Event("change", latest.frame, change=change)
            return
        self._alarm.reset()
        self._suspects.clear()
        self._lookout.stand_down()
        glimpses = [self._glimpse(suspect) for suspect in suspects]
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
