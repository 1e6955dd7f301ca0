"""Reading a version's experts and router from the store."""

import contextlib

from budwood.core.errors import BusyError
from budwood.core.runtime import return_memory
from budwood.core.settings import WatchSettings
from budwood.encoders.encoder import Encoder
from budwood.experts import expert_kind
from budwood.learning.conditions import kind_of
from budwood.learning.shelf import Shelf, fit_of
from budwood.routing.panel import Panel
from budwood.routing.router import Router
from budwood.store.database import Session, Stamp, Store
from budwood.store.parts import Part

ROUTER = ""  # the router's name among the parts; no expert can have it


def expert_parts(session: Session, version: int | None = None) -> dict[str, Part]:
    parts = session.parts.at(session.history.head() if version is None else version)
    parts.pop(ROUTER, None)
    return parts


class PanelLoader:
    """Loads versions of one model, reading only the experts that the newest panel lacks."""

    def __init__(self, store: Store, encoder: Encoder) -> None:
        self.encoder = encoder  # right for the panel that `serving` last gave
        self.memory_mb = WatchSettings().memory_mb  # for the experts of each panel from now on
        self._store = store
        self._seal: str | None = None
        self._newest: tuple[Panel, Shelf] | None = None
        self._confirmed: tuple[Stamp, int] | None = None  # the file as it was when this version was last serving

    def encoder_of(self, session: Session) -> Encoder:
        """The model's encoder, which a first lesson may have fine-tuned, or a rebuild replaced."""
        if (seal := session.seal()) != self._seal:
            stored = Encoder.from_record(*session.encoder())
            if (stored.spec, stored.graph) != (self.encoder.spec, self.encoder.graph):
                self.encoder = stored
            self._seal = seal
        return self.encoder

    def serving(self, session: Session) -> Panel:
        """The panel that answers: the newest, unless that is held for approval."""
        self.encoder_of(session)
        newest = self._newest
        if newest is None or newest[0].version != session.history.serving():
            newest = self._newest = self._load(session, session.history.serving(), fill=True)
            self.tidy()
        return newest[0]

    def limit_memory(self, megabytes: int) -> None:
        if megabytes != self.memory_mb:
            self.memory_mb, self._newest = megabytes, None

    def tidy(self) -> None:
        """Unload the variants that were only tried, or have been replaced or put away."""
        self.encoder.unload(besides=[expert.variant for expert in self._newest[1].at_hand] if self._newest else ())
        return_memory()  # a new version follows a fit, which leaves much of it behind

    def without_waiting(self) -> Panel:
        """The same, but while a writer shuts readers out, the panel from before goes on answering."""
        newest = self._newest
        if newest is None or not newest[0].experts:
            with self._store.reading() as session:
                return self.serving(session)
        stamp = self._store.stamp()
        if self._confirmed == (stamp, newest[0].version):
            return newest[0]
        with contextlib.suppress(BusyError), self._store.reading(patience=0.05) as session:
            panel = self.serving(session)
            self._confirmed = (stamp, panel.version) if stamp else None
            return panel
        return newest[0]

    def newest(self, session: Session) -> Panel:
        serving = self.serving(session)
        return serving if serving.version == session.history.head() else self.at(session, session.history.head())

    def at(self, session: Session, version: int) -> Panel:
        """Its experts are read when they are first wanted."""
        return self._load(session, version, fill=False)[0]

    def _load(self, session: Session, version: int, *, fill: bool) -> tuple[Panel, Shelf]:
        parts = session.parts.at(version)
        router = Router(**session.parts.arrays(parts.pop(ROUTER))) if ROUTER in parts else None
        shelf, newest = Shelf(self._store, version, parts, self.memory_mb * 1e6), self._newest
        if newest:
            shelf.take_over(newest[1])
        if fill:
            shelf.fill(session)
        derived = frozenset(name for name, part in parts.items() if "steps" in part.facts or part.facts["borrowed"])
        reads_maps = any(expert_kind(kind_of(part)).reads_maps for part in parts.values())
        return Panel(version, shelf, router, derived, reads_maps, {n: fit_of(p) for n, p in parts.items()}), shelf
