"""The life of a stream's changes: beginning, adapting, refining and settling; and the budgets."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from budwood.core.errors import BusyError
from budwood.core.settings import Reason, WatchSettings
from budwood.core.taps import Taps
from budwood.core.values import Event
from budwood.encoders.encoder import Sighting
from budwood.learning.answers import dismiss, learn_frames, settle
from budwood.learning.tidying import is_over, tidy
from budwood.store.examples import Example
from budwood.stream.episode import ADAPT_AT, GATHERING, Episode, Glimpse, save_glimpses
from budwood.stream.mirror import Mirror

if TYPE_CHECKING:
    from budwood.learning.trials import Source

MOST_UNANSWERED = 10  # changes; further alarms are reported, but add no questions
MOST_BUFFERS = 4


class Learner:
    def __init__(self, mirror: Mirror, settings: WatchSettings) -> None:
        self._mirror, self._settings = mirror, settings
        self._sources: dict[str, Source] = {}
        self._tidied = -1  # the version that was last found to be within the budgets

    def absorb(self, glimpses: Sequence[Glimpse]) -> bool:
        """Take an alarm's frames into a change that is waiting for answers or was dismissed, if they look like it."""
        taps = Taps.join(glimpse.taps for glimpse in glimpses)
        for episode in reversed(self._mirror.episodes):
            if episode.resembles(taps):
                for glimpse in glimpses:
                    episode.admit(glimpse)
                return True
        return False

    def begin(
        self,
        glimpses: Sequence[Glimpse],
        before: Sighting | None,
        *,
        real: bool = True,
        spot_check: bool = False,
        reason: Reason = "change",
        expert: str | None = None,
    ) -> None:
        """Start on a new change. `before` is the last familiar frame; `reason` and `expert` are as in `Plan`."""
        plan = dataclasses.replace(self._settings.plan, reason=reason, expert=expert)
        crowded = sum(episode.waiting for episode in self._mirror.episodes) >= MOST_UNANSWERED
        with self._mirror.writing() as session:
            picture = before.keep().data if before else None
            change = session.inbox.open_change(self._mirror.panel.version, self._mirror.camera, picture, plan)
            save_glimpses(session, change, glimpses)
            if crowded or not real:
                dismiss(session, change)
            for old in [e for e in self._mirror.episodes if not e.dismissed and not e.waiting][:-MOST_BUFFERS]:
                settle(session, old.id)
        self._mirror.refresh()
        episode = self._mirror.episode(change)
        episode.cured = spot_check
        if not spot_check:
            episode.gathering = GATHERING if real and not crowded else 0
            episode.adapt_at = ADAPT_AT if self._settings.adapts and reason == "change" else ()
        for glimpse in glimpses:
            episode.admit(glimpse)

    def has_room(self, expert: str) -> bool:
        """For a round about this expert that no alarm has called for."""
        waiting = [episode.expert for episode in self._mirror.episodes if episode.waiting]
        return expert not in waiting and 2 * len(waiting) < MOST_UNANSWERED and not self._mirror.must_wait()

    def drift_is_unanswered(self) -> bool:
        return any(e.plan.reason == "drift" and e.waiting and not e.expert for e in self._mirror.episodes)

    def adapt_if_due(self, frame: int) -> Iterator[Event]:
        """Each try starts again from the source, with all the frames so far."""
        for episode in [episode for episode in self._mirror.episodes if episode.adapting_due]:
            if self._mirror.must_wait():
                return
            if glimpses := episode.take_try():
                with contextlib.suppress(BusyError):  # a later try, or the questions, will do
                    yield from self._adapt(frame, episode, glimpses)

    def _adapt(self, frame: int, episode: Episode, glimpses: Sequence[Glimpse]) -> Iterator[Event]:
        from budwood.learning.adapting import cure  # the ONNX library is slow to import
        from budwood.learning.sampling import Sample

        mirror = self._mirror
        encoder, kept = mirror.seer.encoder, [glimpse.kept for glimpse in glimpses]
        pixels = np.concatenate([encoder.kept_pixels(g.kept) if g.pixels is None else g.pixels for g in glimpses])
        examples = [Example(picture.digest, "", None, "") for picture in kept]
        sample = Sample.of(encoder, examples, kept, pixels, Taps.join(glimpse.taps for glimpse in glimpses))
        if found := cure(mirror.store, mirror.loader, sample, episode.id, self._sources, mirror.patience):
            learned, episode.cured = found
            mirror.refresh()
            yield Event("learned", frame, learned=learned)

    def refine_if_due(self, frame: int) -> Iterator[Event]:
        for episode in [episode for episode in self._mirror.episodes if episode.refining_due]:
            if self._mirror.must_wait():
                return
            with self._mirror.writing() as session:
                save_glimpses(session, episode.id, list(episode.buffer)[-episode.unsaved :])
                learned = learn_frames(session, self._mirror.loader, episode.id, str(episode.expert))
            episode.unsaved = 0
            self._mirror.refresh()
            if learned:
                yield Event("learned", frame, learned=learned)

    def settle_finished(self) -> None:
        for episode in [episode for episode in self._mirror.episodes if episode.finished]:
            if self._mirror.must_wait():
                return
            with self._mirror.store.writing() as session:
                settle(session, episode.id)
            self._mirror.drop(episode)

    def keep_budgets(self, frame: int) -> Iterator[Event]:
        """Look once at each version."""
        if self._tidied == self._mirror.panel.version:
            return
        budgets = self._settings.max_experts, self._settings.disk_mb
        try:
            with self._mirror.store.reading(self._mirror.patience) as session:
                over = is_over(session, *budgets)
            if over and self._mirror.must_wait():
                return
        except BusyError:
            return
        if over:
            with self._mirror.writing() as session:
                tidy(session, self._mirror.seer.encoder, *budgets)
            yield from self._mirror.poll(frame, now=True)
        self._tidied = self._mirror.panel.version
