"""The watch loop: predict, notice change, ask, learn, route."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from budwood.core.settings import WatchSettings
from budwood.core.values import Confirm, Event, Oracle, Unreadable
from budwood.encoders.encoder import Sighting
from budwood.learning.panels import PanelLoader
from budwood.novelty.tail import UNFAMILIAR_SURPRISE
from budwood.routing.panel import Panel, Verdict
from budwood.routing.routes import ROUTES, Sticky
from budwood.store.database import Store
from budwood.stream.asker import Asker
from budwood.stream.learner import Learner
from budwood.stream.lookout import Judged
from budwood.stream.mirror import Mirror
from budwood.stream.monitor import Monitor
from budwood.stream.seeing import Foreseen
from budwood.stream.window_monitor import WindowMonitor


class Watch:
    """The state of one stream."""

    def __init__(
        self,
        store: Store,
        loader: PanelLoader,
        settings: WatchSettings,
        oracle: Oracle | None = None,
        confirm: Confirm | None = None,
        camera: str = "",
    ) -> None:
        mirror = Mirror(store, loader, settings, camera, waits=oracle is not None)
        learner, asker = Learner(mirror, settings), Asker(mirror, oracle, settings.questions_per_hour)
        self.seer = mirror.seer
        self._mirror, self._learner, self._asker, self._settings = mirror, learner, asker, settings
        self._monitor = (
            WindowMonitor(mirror, learner, settings, confirm)
            if settings.loop == "ear"
            else Monitor(mirror, learner, asker, settings, confirm)
        )
        self._route = ROUTES[settings.route]()
        self._blank = False
        self._staying = ""  # the expert that the route is sure of

    def run(self, sightings: Iterable[Sighting | Unreadable]) -> Iterator[Event]:
        if self._settings.learn:
            yield from self._asker.resume(0)
        frame = 0
        for frame, seen in enumerate(sightings):
            if isinstance(seen, Unreadable):
                yield Event("source", frame, problem=seen)
            else:
                yield from self.step(frame, seen)
        if episode := self._mirror.gathering():  # the stream ended just after an alarm
            episode.gathering = 0
        if self._settings.learn:
            yield from self._learner.adapt_if_due(frame)
            yield from self._asker.ask_if_due(frame, last=True)

    def step(self, frame: int, seen: Sighting) -> Iterator[Event]:
        """One frame's prediction, and then whatever it sets off."""
        learner, panel = self._learner, self._mirror.panel
        seen, verdict = self._answer(panel, seen)
        yield Event("prediction", frame, prediction=verdict.prediction(seen.frame), truth=seen.frame.label)

        if verdict.surprise > UNFAMILIAR_SURPRISE and seen.blank:  # a covered lens is reported, never learned
            if not self._blank:
                source = seen.frame.source
                yield Event("source", frame, problem=Unreadable(source, f"{source} is blank"), blank=True)
            self._blank = True
        else:
            self._blank = False
            yield from self._monitor.note(Judged(frame, seen, verdict, frame))
        if self._settings.learn:
            yield from learner.adapt_if_due(frame)
            yield from self._asker.ask_if_due(frame)
            yield from learner.refine_if_due(frame)
            learner.settle_finished()
            yield from learner.keep_budgets(frame)
        yield from self._mirror.poll(frame)
        if self._mirror.panel is not panel:
            self._staying = ""
            self._monitor.forget_old_views()
            if self._settings.loop == "ear":
                self._route = ROUTES[self._settings.route]()

    def _answer(self, panel: Panel, seen: Sighting) -> tuple[Sighting, Verdict]:
        """While an adapted expert finds the frames familiar, only its variant of the encoder is run."""
        known = seen.verdict if isinstance(seen, Foreseen) and seen.version == panel.version else None
        if self._staying in panel.experts and (variant := panel.experts[self._staying].variant):
            verdict = known = panel.ask(self._staying, seen.taps, known)
            if verdict.surprise < UNFAMILIAR_SURPRISE:
                return replace(seen, taps=seen.taps.through(variant), variant=variant), verdict
        seen = self.seer.complete(seen)
        if not isinstance(self._route, Sticky):
            return seen, self._route.answer(panel, seen.taps, seen.frame.task)
        verdict = self._route.answer(panel, seen.taps, seen.frame.task, known)
        self._staying = self._route.sure_of or ""
        self.seer.expect(panel, self._staying)
        return seen, verdict
