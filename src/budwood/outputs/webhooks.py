"""Posting events to a URL."""

import json
import logging

import httpx

from budwood.core.addresses import escaped, host_of
from budwood.core.backoff import waits
from budwood.core.config import WebhookConfig
from budwood.core.errors import InputError
from budwood.outputs.outbox import Outbox
from budwood.outputs.rows import Row

MOST_TRIES = 4  # of a row that reaches the receiver and fails there

log = logging.getLogger(__name__)


class Webhook:
    """Posts each row as JSON, in order. Messages name only the host, since a webhook's path is often its secret."""

    def __init__(self, config: WebhookConfig) -> None:
        self._host = host_of(config.url)
        try:
            self._url = httpx.URL(escaped(config.url))
        except httpx.InvalidURL:
            raise InputError(f"The url of the webhook at {self._host} is not valid.") from None
        logging.getLogger("httpx").setLevel(logging.WARNING)  # below that, it logs every URL in full
        self._client = httpx.Client(timeout=config.timeout, headers={"Content-Type": "application/json"})
        self._client.headers.update(config.headers)
        self.problem: str | None = None  # why the last post failed
        self._outbox = Outbox(self._deliver, config.events, config.debounce)

    def send(self, row: Row) -> None:
        self._outbox.put(row)

    def close(self) -> None:
        self._outbox.close()
        self._client.close()

    def _deliver(self, row: Row) -> None:
        """Wait as long as it takes for a receiver that is down, but let no single row block those behind it."""
        body, tries = json.dumps(row), 0
        for wait in waits():
            try:
                with self._client.stream("POST", self._url, content=body) as reply:  # its body is never read
                    status = reply.status_code
            except (httpx.ConnectError, httpx.ConnectTimeout):
                self._note("cannot be reached")
            except httpx.HTTPError as error:
                self._note(f"gave no answer ({type(error).__name__})")
                tries += 1
            else:
                self._note(None if reply.is_success else f"answered with status {status}")
                if status < 500 and status not in (408, 429):
                    return
                tries += 1
            if tries == MOST_TRIES or self._outbox.closed.wait(wait):
                return

    def _note(self, problem: str | None) -> None:
        if problem != self.problem:
            log.warning("The webhook at %s %s.", self._host, problem or "works again")
        self.problem = problem
