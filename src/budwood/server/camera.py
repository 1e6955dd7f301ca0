"""One source, watched on a thread of its own, with its own routing and alarm."""

import hashlib
import itertools
import logging
import threading
import time

from budwood.core.config import SourceConfig
from budwood.core.errors import BudwoodError, UntaughtError
from budwood.core.settings import WatchSettings
from budwood.core.values import Prediction, Unreadable
from budwood.images.frames import Frame
from budwood.model import Model
from budwood.outputs.rows import Row, event_row, prediction_row
from budwood.server.hub import Hub, timestamp
from budwood.server.recent import Recent
from budwood.sources.feed import Feed
from budwood.stream.loop import Watch
from budwood.stream.parts import Part

UNSURE = "unsure"
log = logging.getLogger("budwood")


class Camera:
    def __init__(
        self, name: str, config: SourceConfig, model: Model, settings: WatchSettings, hub: Hub, recent: Recent
    ) -> None:
        ledger = model.folder / f".read-{hashlib.sha256(ascii(name).encode()).hexdigest()[:12]}"
        self.name, self.config, self.feed = name, config, Feed(name, config, ledger)
        self.message = ""
        self._model, self._settings, self._hub, self._recent = model, settings, hub, recent
        self._watching: Watch | None = None
        self._frames = itertools.count()
        self._part: Part | None = None
        self._fault = ""
        self.thread = threading.Thread(target=self._run, name=f"budwood-{name}", daemon=True)

    def _run(self) -> None:
        for item in self.feed.items():
            try:
                if isinstance(item, Frame):
                    self._step(item)
                    continue
                self._finish_part()
                if item.state != "gap":
                    self.message = item.message
                    log.info("%s: %s", self.name, item.message or item.state)
                    self._publish({"event": "source", "state": item.state, "message": item.message}, item.time)
            except UntaughtError:  # pictures go on reaching the console, to be taught
                self._watching = None
            except Exception as error:  # such as a full disk; the camera must outlive it
                self._watching = None
                if str(error) != self._fault:
                    self._fault = str(error)
                    log.error("%s: %s", self.name, error, exc_info=not isinstance(error, BudwoodError))
                    self._report(self._fault)

    def _step(self, frame: Frame) -> None:
        model = self._model
        watch = self._watching = self._watching or Watch(model.store, model.loader, self._settings, camera=self.name)
        number, captured = next(self._frames), frame.time or time.time()
        (seen,) = watch.seer.see_in_order([frame])
        if isinstance(seen, Unreadable):
            self._report(seen.error)
            return
        for event in watch.step(number, seen):
            if event.prediction:
                grouped = self.config.group != "frame"
                row = {"event": "prediction", "frame": number} | self._answer(event.prediction)
                self._recent.offer(self._publish(row | ({"grouped": True} if grouped else {}), captured), seen)
                if grouped:
                    self._part = self._part or Part(captured)
                    self._part.add(event.prediction)
            elif event.problem:
                self._report(event.problem.error)
            elif not event.learned:  # the runtime announces each version once, for all cameras
                self._publish(event_row(event), captured)

    def _finish_part(self) -> None:
        part, self._part = self._part, None
        if part:
            self._publish({"event": "verdict", "frames": part.frames} | self._answer(part.verdict()), part.time)

    def _answer(self, prediction: Prediction) -> Row:
        row = prediction_row(prediction)
        sure = prediction.confidence >= self.config.least_for(prediction.label)
        return row if sure else row | {"label": UNSURE, "guess": prediction.label}

    def _report(self, message: str) -> None:
        self._publish({"event": "source", "state": self.feed.state, "message": message}, None)

    def _publish(self, row: Row, seconds: float | None) -> Row:
        row = row | {"camera": self.name, "time": timestamp(seconds)}
        self._hub.publish(row)
        return row
