"""Publishing labels and events to an MQTT broker."""

import contextlib
import json
import logging
import threading

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from budwood.core.backoff import LONGEST_WAIT
from budwood.core.config import MqttConfig
from budwood.core.errors import InputError
from budwood.core.names import printable
from budwood.outputs.outbox import MOST_WAITING, Outbox
from budwood.outputs.rows import Row
from budwood.outputs.topics import EVENTS, Topics

KEEPALIVE = 30  # seconds

log = logging.getLogger(__name__)


class Mqtt:
    """States are retained, and all published afresh on each connection. Events wait in a queue while it is down."""

    def __init__(self, config: MqttConfig, cameras: list[str]) -> None:
        tls = config.tls or config.ca_file is not None
        port = config.port or (8883 if tls else 1883)
        self._broker, self._topics = f"{config.host}:{port}", Topics(config, cameras)
        self.problem: str | None = None  # why it is not connected
        self._lock = threading.Lock()
        self._states = self._topics.discovery() if config.discovery else {}
        self._states[self._topics.status] = "online"

        client = self._client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(config.username, config.password)
        if tls:
            try:
                client.tls_set(config.ca_file)
            except OSError as error:
                raise InputError(f"mqtt.ca_file {config.ca_file} cannot be used: {error.strerror}.") from None
        client.will_set(self._topics.status, "offline", qos=1, retain=True)
        client.max_queued_messages_set(MOST_WAITING)
        client.reconnect_delay_set(1, LONGEST_WAIT)
        client.on_connect, client.on_message = self._connected, self._heard
        client.on_connect_fail = lambda *_: self._note("cannot be reached" + " or is not trusted" * tls)
        client.on_disconnect = lambda *_: self._note(self.problem or "closed the connection")
        for camera in cameras:
            self._set_source(camera, "connecting")
        self._outbox = Outbox(self._deliver, (*EVENTS, "inbox"), config.debounce)
        client.connect_async(config.host, port, KEEPALIVE)
        client.loop_start()

    def send(self, row: Row) -> None:
        self._outbox.put(row)

    def close(self) -> None:
        self._outbox.close()
        with self._lock:
            self._states[self._topics.status] = "offline"
        with contextlib.suppress(RuntimeError, ValueError):  # not connected, so the will has said it
            self._client.publish(self._topics.status, "offline", qos=1, retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def _deliver(self, row: Row) -> None:
        kind, camera = row["event"], row.get("camera")
        if kind == "inbox":
            self._set(self._topics.inbox, str(row["open"]))
            return
        if kind in ("label", "verdict"):
            self._set(self._topics.of(camera, "state"), json.dumps(row))
            self._set(self._topics.of(camera, "label"), printable(row["label"]))
        elif kind == "source" and "state" in row:
            self._set_source(camera, row["state"])
        self._client.publish(self._topics.of(camera, "event"), json.dumps(row | {"event_type": kind}), qos=1)

    def _set_source(self, camera: str | None, state: str) -> None:
        self._set(self._topics.of(camera, "source"), state)
        self._set(self._topics.of(camera, "availability"), "online" if state == "live" else "offline")

    def _set(self, topic: str, payload: str) -> None:
        """At QoS 0: the client would send a queued older state again after a reconnection, on top of the newest."""
        with self._lock:
            self._states[topic] = payload
            if self._client.is_connected():
                self._client.publish(topic, payload, retain=True)

    def _connected(self, client: Client, _data: object, _flags: object, reason: ReasonCode, _more: object) -> None:
        if reason.is_failure:
            self._note(f"refused the connection: {reason}")
            return
        self._note(None)
        with self._lock:
            for topic, payload in self._states.items():
                client.publish(topic, payload, retain=True)
        client.subscribe(self._topics.status)

    def _heard(self, client: Client, _data: object, message: MQTTMessage) -> None:
        """A broker may publish an earlier connection's will long after this one began."""
        with self._lock:
            if message.payload == b"offline" and self._states[self._topics.status] == "online":
                client.publish(self._topics.status, "online", retain=True)

    def _note(self, problem: str | None) -> None:
        if problem != self.problem and not self._outbox.closed.is_set():
            log.warning("The MQTT broker at %s %s.", self._broker, problem or "is connected")
        self.problem = problem
