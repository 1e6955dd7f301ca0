"""Rows on their way to a receiver that may be slow or dead: debounced, bounded, and sent on a thread."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection

from budwood.outputs.rows import Row

MOST_WAITING = 1000  # rows; beyond this, the oldest are dropped

log = logging.getLogger(__name__)


class Debouncer:
    """Turns predictions into `label` rows: one when a camera's label has changed and then held for a while.

    A label holds until another contradicts it, so the last frame before a motion gate shuts still counts.

    >>> labels = Debouncer(seconds=1)
    >>> labels.see({"event": "prediction", "camera": "gate", "label": "open"}, now=0)
    >>> labels.ripe(now=0.5), labels.ripe(now=1)
    ([], [{'event': 'label', 'camera': 'gate', 'label': 'open', 'previous': None}])
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._told: dict[str | None, str] = {}
        self._held: dict[str | None, tuple[float, Row]] = {}  # when each candidate is due, and its latest row

    def see(self, row: Row, now: float) -> None:
        camera = row.get("camera")
        if row["event"] == "source" and row.get("state") in ("lost", "black", "frozen"):
            self._held.pop(camera, None)
        elif row["event"] == "prediction":
            held = self._held.pop(camera, None)
            if row["label"] != self._told.get(camera):
                same = held and held[1]["label"] == row["label"]
                self._held[camera] = held[0] if held and same else now + self._seconds, row

    def ripe(self, now: float) -> list[Row]:
        rows = []
        for camera, (due, row) in list(self._held.items()):
            if due <= now:
                rows.append(row | {"event": "label", "previous": self._told.get(camera)})
                self._told[camera] = self._held.pop(camera)[1]["label"]
        return rows

    def wait(self, now: float) -> float | None:
        """Seconds until a label is due, if any is held."""
        return min((due - now for due, _ in self._held.values()), default=None)


class Outbox:
    """Hands the chosen events to `deliver`, in order. `put` never waits for it."""

    def __init__(self, deliver: Callable[[Row], None], events: Collection[str], debounce: float) -> None:
        self._deliver, self._events, self._labels = deliver, events, Debouncer(debounce)
        self._rows: deque[Row] = deque(maxlen=MOST_WAITING)
        self._news = threading.Condition()
        self.closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="budwood-output", daemon=True)
        self._thread.start()

    def put(self, row: Row) -> None:
        if row.get("grouped") and row["event"] == "prediction":  # its verdict will follow
            return
        with self._news:
            now = time.monotonic()
            self._queue(self._labels.ripe(now))
            self._labels.see(row, now)
            self._queue([dict(row), *self._labels.ripe(now)])
            self._news.notify()

    def close(self) -> None:
        """Give what is waiting a moment to leave."""
        with self._news:
            self.closed.set()
            self._news.notify()
        self._thread.join(2)
        with self._news:
            self._rows.clear()

    def _queue(self, rows: list[Row]) -> None:
        self._rows.extend(row for row in rows if row["event"] in self._events)

    def _run(self) -> None:
        while row := self._take():
            try:
                self._deliver(row)
            except Exception as error:  # one row must not end the thread; the error's text may hold a URL
                log.error("A %s event could not be sent (%s).", row["event"], type(error).__name__)

    def _take(self) -> Row | None:
        with self._news:
            while True:
                self._queue(self._labels.ripe(time.monotonic()))
                if self._rows:
                    return self._rows.popleft()
                if self.closed.is_set():
                    return None
                self._news.wait(self._labels.wait(time.monotonic()))
