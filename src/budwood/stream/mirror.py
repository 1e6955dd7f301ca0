"""What one stream holds of the store, which `review`, `teach` or `undo` may change at any time."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator, Mapping

from budwood.core.errors import BusyError, ModelError
from budwood.core.settings import Reason, WatchSettings
from budwood.core.values import Event, Learned
from budwood.experts import DEFAULT_METHOD
from budwood.learning.panels import PanelLoader, expert_parts
from budwood.routing.panel import Panel
from budwood.store.database import PATIENCE, Session, Store
from budwood.store.parts import Part
from budwood.stream.episode import BufferEpisode, Episode
from budwood.stream.seeing import Seer

POLL_SECONDS = 0.5


class Mirror:
    """The panel that answers, the changes that are being learned, and the open questions."""

    def __init__(self, store: Store, loader: PanelLoader, settings: WatchSettings, camera: str, *, waits: bool) -> None:
        """A stream that `waits` for other writers can be repeated; any other is never held up by them."""
        self.store, self.loader, self.camera = store, loader, camera  # each camera has changes of its own
        self.patience = PATIENCE if waits else 0
        self.open: dict[int, Reason] = {}  # all open questions
        self._settings = settings
        self._episodes: dict[int, Episode] = {}
        self._polled = 0.0
        loader.limit_memory(settings.memory_mb)
        with store.reading() as session:
            self.seer = Seer(loader.encoder_of(session))
        self.panel: Panel = self.refresh()

    @property
    def episodes(self) -> list[Episode]:
        """Oldest first."""
        return list(self._episodes.values())

    def episode(self, change: int) -> Episode:
        return self._episodes[change]

    def drop(self, episode: Episode) -> None:
        del self._episodes[episode.id]

    def learning_experts(self) -> list[str]:
        """The experts that are still being taught a change."""
        learning = (e.expert for e in self._episodes.values() if not e.dismissed and not e.answered)
        return [name for name in learning if name and name in self.panel.experts]

    def episode_of(self, expert: str) -> Episode | None:
        """The episode that wants the frames which this expert finds familiar."""
        return next((e for e in reversed(self._episodes.values()) if e.expert == expert and e.wants_frames), None)

    def gathering(self) -> Episode | None:
        """The change that has just begun, while it is filling its first round."""
        return next((episode for episode in self._episodes.values() if episode.gathering), None)

    def must_wait(self) -> bool:
        """Whether writing now would hold up the frames."""
        return not self.patience and self.store.busy()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Session]:
        with self.store.writing() as session:
            self._require_encoder(session)
            yield session

    def poll(self, frame: int, *, now: bool = False) -> Iterator[Event]:
        """Take up any version that was made elsewhere."""
        if not now and time.monotonic() - self._polled < POLL_SECONDS:
            return
        before, self._polled = self.panel, time.monotonic()
        with contextlib.suppress(BusyError):
            self.refresh(patience=0)
        if self.panel.version != before.version:
            with self.store.reading() as session:
                summary = session.history.log()[self.panel.version - 1].summary
            changed = [name for name, fit in self.panel.fits.items() if fit != before.fits.get(name)]
            name = changed[0] if changed else ""
            learned = Learned(
                self.panel.version,
                name,
                "grown" if name and name not in before.experts else "extended",
                summary,
            )
            yield Event("learned", frame, learned=learned)

    def refresh(self, patience: float = PATIENCE) -> Panel:
        with self.store.reading(patience) as session:
            self._require_encoder(session)
            self.panel = self.loader.serving(session)
            self.seer.reads_maps = self.panel.reads_maps
            waiting = session.inbox.questions(status="open")
            self.open = {q.id: self.open.get(q.id) or session.inbox.plan_of(q.change).reason for q in waiting}
            dismissed = session.inbox.changes("dismissed", self.camera)
            changes = sorted(dismissed + session.inbox.changes("open", self.camera, aside=False))
            self._episodes = {change: self._episodes.get(change) or self._recall(session, change) for change in changes}
            parts = expert_parts(session, self.panel.version) if changes else {}
            for episode in self.episodes:
                episode.dismissed = episode.id in dismissed
                self._update(session, episode, parts)
        self._polled = time.monotonic()
        self.panel.require_experts()
        return self.panel

    def _update(self, session: Session, episode: Episode, parts: Mapping[str, Part]) -> None:
        change = episode.id
        adapted = max((name for name, part in parts.items() if part.facts.get("change") == change), default=None)
        episode.asked = session.inbox.questions(change=change)
        answered = session.examples.expert_of(change, self.panel.version)
        episode.held = not answered and bool(session.examples.expert_of(change, session.history.head()))
        if episode.adapted and not adapted:  # someone took it back
            episode.adapt_at, episode.cured = (), False
        episode.expert, episode.adapted = answered or adapted, bool(adapted)
        own = episode.expert in parts and episode.expert not in episode.known and not episode.plan.buffer
        episode.refines = own and parts[str(episode.expert)].method == DEFAULT_METHOD and not episode.cured
        if episode.expert and not episode.dismissed:
            episode.first_taps = None
        elif episode.first_taps is None:  # a version that is held or undone has taken the glimpses
            learned = [asked.digest for asked in episode.asked if asked.status == "learned"]
            digests = session.inbox.glimpses(change) + learned
            episode.first_taps = session.pictures.taps(digests) if digests else None

    def _recall(self, session: Session, change: int) -> Episode:
        before = expert_parts(session, session.inbox.version_of(change))
        known = {name: tuple(part.facts["state"]["classes"]) for name, part in before.items()}
        if (plan := session.inbox.plan_of(change)).buffer:
            return BufferEpisode(change, plan, plan.buffer, known, buffer=deque())
        return Episode(change, plan, self._settings.max_questions, known, cured=plan.reason == "drift")

    def _require_encoder(self, session: Session) -> None:
        if self.loader.encoder_of(session) is not self.seer.encoder:
            raise ModelError("The model was rebuilt on another encoder; start watching again.")
