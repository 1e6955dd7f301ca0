"""Where events meet: browsers, MQTT, webhooks and metrics all get them here, and none can hold up a camera."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import UTC, datetime
from typing import Protocol

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from budwood.outputs.rows import Row

BACKLOG = 512  # rows for one browser; a slower one is disconnected, and catches up when it reconnects
HEARTBEAT = 15.0  # seconds


class Output(Protocol):
    def send(self, row: Row) -> None: ...
    def close(self) -> None: ...


def timestamp(seconds: float | None = None) -> str:
    return datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC).isoformat(timespec="milliseconds")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        by = ["camera"]
        self._predictions = Counter("budwood_predictions", "Frames answered.", [*by, "label"], registry=registry)
        self._unfamiliar = Counter("budwood_unfamiliar", "Frames that were unfamiliar.", by, registry=registry)
        self._changes = Counter("budwood_changes", "Alarms.", by, registry=registry)
        self._up = Gauge("budwood_source_up", "1 while a source gives usable pictures.", by, registry=registry)
        self._open = Gauge("budwood_open_questions", "Questions that wait for an answer.", registry=registry)
        self.version = Gauge("budwood_version", "The version of the model that answers.", registry=registry)
        self.uploads = Histogram("budwood_predict_seconds", "Time to answer an upload.", registry=registry)

    def count(self, row: Row) -> None:
        match row["event"]:
            case "prediction":
                self._predictions.labels(row["camera"], row["label"]).inc()
                self._unfamiliar.labels(row["camera"]).inc(row["unfamiliar"])
            case "change":
                self._changes.labels(row["camera"]).inc()
            case "source":
                self._up.labels(row["camera"]).set(row["state"] == "live")
            case "inbox":
                self._open.set(row["open"])


class Hub:
    def __init__(self, outputs: Sequence[Output]) -> None:
        self.metrics = Metrics()
        self._outputs = outputs
        self._listeners: set[Callable[[Row | None], None]] = set()

    def publish(self, row: Row) -> None:
        """From any thread. It never blocks."""
        row = {"time": timestamp()} | row
        self.metrics.count(row)
        for deliver in (*(output.send for output in self._outputs), *self._listeners.copy()):
            deliver(row)

    async def listen(self) -> AsyncIterator[Row | None]:
        """Rows from now on, with None at once and after each silence."""
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[Row | None]()

        def deliver(row: Row | None) -> None:
            if queue.qsize() >= BACKLOG:
                self._listeners.discard(deliver)
                row = None
            with contextlib.suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(queue.put_nowait, row)

        self._listeners.add(deliver)
        try:
            yield None
            while True:
                try:
                    row = await asyncio.wait_for(queue.get(), HEARTBEAT)
                except TimeoutError:
                    yield None
                    continue
                if row is None:
                    return
                yield row
        finally:
            self._listeners.discard(deliver)

    def hang_up(self) -> None:
        """End every event stream, so that the server can stop."""
        for deliver in self._listeners.copy():
            deliver(None)

    def close(self) -> None:
        for output in self._outputs:
            output.close()
