"""Everything that runs behind the routes: the cameras, and learning in the background."""

import logging
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from budwood.core.config import Config, SourceConfig
from budwood.core.errors import BudwoodError
from budwood.core.settings import WatchSettings
from budwood.learning.answers import learn_answers
from budwood.model import Model
from budwood.outputs.mqtt import Mqtt
from budwood.outputs.webhooks import Webhook
from budwood.server.camera import Camera
from budwood.server.hub import Hub, Output
from budwood.server.recent import Recent
from budwood.server.singles import Singles

TICK = 0.25  # seconds
AFTER_ROUND = 1.0  # seconds from a round's last answer to learning it, in which undo costs nothing
AFTER_PAUSE = 8.0  # likewise, when some of the round's questions are left open
log = logging.getLogger("budwood")


class Runtime:
    def __init__(self, model: Model, config: Config, config_file: Path, sources: Mapping[str, SourceConfig]) -> None:
        self.model, self.config, self.config_file = model, config, config_file
        outputs: list[Output] = [Webhook(webhook) for webhook in config.webhooks]
        self.hub = Hub([*outputs, Mqtt(config.mqtt, list(sources))] if config.mqtt else outputs)
        self.recent, self.singles = Recent(), Singles(model)
        settings = WatchSettings(**config.watch.options())
        self.cameras = [
            Camera(name, source, model, settings, self.hub, self.recent) for name, source in sources.items()
        ]
        self.upload_limit = int(config.server.upload_limit_mb * 1e6)
        self.learning = False
        self._answered = 0.0
        self._announced: dict[str, object] = {}
        self._announcing = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="budwood-learning", daemon=True)

    def start(self) -> None:
        self.announce()
        for thread in (self._keeper, *(camera.thread for camera in self.cameras)):
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for camera in self.cameras:
            camera.feed.close()
        for thread in (self._keeper, *(camera.thread for camera in self.cameras)):
            thread.join(5)
        self.hub.close()

    def healthy(self) -> bool:
        return self._keeper.is_alive() and all(c.thread.is_alive() or c.feed.state == "ended" for c in self.cameras)

    def note_answer(self) -> int:
        """A person is at work, so learning waits a moment. The result is the number of open questions."""
        self._answered = time.monotonic()
        return self.announce()

    def announce(self) -> int:
        """Publish what has changed in the store, whoever changed it, and give the number of open questions."""
        with self._announcing, self.model.store.reading() as session:
            head, serving = session.history.head(), session.history.serving()
            waiting = len(session.inbox.questions(status="open"))
            before, self._announced = self._announced, {"versions": (head, serving), "open": waiting}
            self.hub.metrics.version.set(serving)
            if before and before["versions"] != (head, serving):
                summary = session.history.log()[-1].summary
                self.hub.publish({"event": "learned", "version": head, "serving": serving, "summary": summary})
            if before.get("open") != waiting:
                self.hub.publish({"event": "inbox", "open": waiting})
        return waiting

    def _keep(self) -> None:
        while not self._stopping.wait(TICK):
            try:
                self._learn()
                self.announce()
            except Exception as error:  # the answers are safe on disk, so try again later
                log.error("Learning failed: %s", error, exc_info=not isinstance(error, BudwoodError))
                self._stopping.wait(30)

    def _learn(self) -> None:
        idle = time.monotonic() - self._answered
        with self.model.store.reading() as session:
            answered, unfinished = (
                {asked.change for asked in session.inbox.questions(status=status)} for status in ("answered", "open")
            )
        for change in sorted(answered):
            if idle >= (AFTER_PAUSE if change in unfinished else AFTER_ROUND):
                self.learning = True
                try:
                    results = learn_answers(self.model.store, self.model.loader, change)
                finally:
                    self.learning = False
                for learned in results:
                    log.info("%s", learned.summary)
                    if learned.outcome == "unchanged":  # the check refused it, so there is no version to announce
                        self.hub.publish({"event": "learned", "version": learned.version, "summary": learned.summary})
