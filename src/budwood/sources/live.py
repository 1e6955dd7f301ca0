"""A camera, stream or playing video, read in the background so that only its newest picture is ever seen."""

import contextlib
import threading
import time
import zlib
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from budwood.core.addresses import kind_of, redact
from budwood.core.backoff import waits
from budwood.core.errors import InputError
from budwood.core.names import printable
from budwood.images.video import VideoStill
from budwood.sources import connection
from budwood.sources.values import TICK, Notice, Shot

MOST_PACKETS = 2000  # waiting to be decoded
SNAPSHOT_WAIT = 1.0  # seconds between requests to a URL that gives one picture
STEADY = 10  # seconds that a connection must last for the back-off to start afresh


class LiveReader:
    """One thread receives and another decodes. A decoder that falls behind skips to the newest key frame."""

    def __init__(self, address: str, fps: float, loop: bool) -> None:
        self._address, self._shown, self._fps, self._loop = address, printable(redact(address)), fps, loop
        self._file = kind_of(address) == "path" and not connection.is_camera(address)
        self.latest: Shot | None = None
        self._unread: Shot | None = None
        self._notices: deque[Notice] = deque(maxlen=2)  # since the newest picture
        self._news, self._closed = threading.Condition(), threading.Event()
        self._decoded_at: float | None = None  # on this connection
        self._key: tuple[int, float] | None = None  # the last key frame's checksum, and when it first came
        self._repeated = 0.0
        self._thread = threading.Thread(target=self._run, name="budwood-source", daemon=True)
        self._thread.start()

    def read(self) -> Generator[Shot | Notice | None]:
        while not self._closed.is_set():
            with self._news:
                self._news.wait_for(lambda: self._unread or self._notices, TICK)
                item = self._unread or (self._notices.popleft() if self._notices else None)
                self._unread = None
            taken = time.monotonic()
            yield item
            while isinstance(item, Shot) and (rest := taken + 1 / self._fps - time.monotonic()) > 0:
                if self._closed.wait(min(rest, TICK)):
                    return
                if rest > TICK:
                    yield None

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)  # one that is waiting for a silent peer ends at its timeout

    def _run(self) -> None:
        delays = waits()
        while not self._closed.is_set():
            start, problem = time.monotonic(), None
            try:
                with connection.connect(self._address) as container:
                    self._play(container)
                    snapshot = container.format.name.endswith(("_pipe", "image2"))
                    if not (self._file or snapshot or container.duration):
                        problem = "the stream stopped"
            except (av.ExitError, TimeoutError):
                problem = f"no picture came for {connection.TIMEOUT:g} seconds"
            except InputError as error:
                problem = str(error)
            except Exception as error:  # whatever a camera sends, the reader must outlive it
                problem = getattr(error, "strerror", None) or type(error).__name__
            if problem:
                self._tell(Notice("lost", f"{self._shown} cannot be read: {problem}"))
            if not self._loop and (self._file or not (problem or snapshot)):
                self._tell(Notice("ended", f"{self._shown} has ended"))
                return
            if not problem or (self._decoded_at or start) - start > STEADY:
                delays = waits()
            self._closed.wait(next(delays) if problem else SNAPSHOT_WAIT * snapshot)

    def _play(self, container: InputContainer) -> None:
        if not container.streams.video:
            raise InputError("it holds no video")
        packets = container.demux(container.streams.video[0])
        recorded = self._file or bool(container.duration)
        start, self._decoded_at = time.monotonic(), None
        waiting: deque[Future[None]] = deque()
        with ThreadPoolExecutor(1, thread_name_prefix="budwood-decode") as decoder:
            for packet in connection.paced(packets, self._closed) if recorded else packets:
                while waiting and (waiting[0].done() or packet.is_keyframe or self._closed.is_set()):
                    waiting.popleft().cancel()
                if self._closed.is_set():
                    return
                if time.monotonic() - (self._decoded_at or start) > 3 * connection.TIMEOUT:
                    raise InputError("its pictures cannot be decoded")
                if len(waiting) < MOST_PACKETS:
                    waiting.append(decoder.submit(self._decode, packet, recorded))
        if self._decoded_at is None:
            raise InputError("it gave no picture")

    def _decode(self, packet: "av.Packet[Any]", recorded: bool) -> None:
        with contextlib.suppress(av.FFmpegError):  # a damaged packet costs pictures until the next key frame
            for frame in packet.decode():
                if frame.is_corrupt or not (frame.key_frame or self._decoded_at):
                    continue
                self._decoded_at = time.monotonic()
                if frame.key_frame and not recorded:
                    self._compare(frame, self._decoded_at)
                shot = Shot(self._shown, VideoStill(frame), time.time(), repeated=self._repeated)
                with self._news:
                    self.latest = self._unread = shot
                    self._notices.clear()
                    self._news.notify()

    def _compare(self, frame: av.VideoFrame, now: float) -> None:
        """A codec may repeat a still scene between key frames, but a working sensor's noise shows in each of them."""
        plane = frame.planes[0]
        rows = np.frombuffer(bytes(plane), np.uint8).reshape(plane.height, -1)
        checksum = zlib.crc32(rows[::4, : plane.width].tobytes())
        if self._key is None or self._key[0] != checksum:
            self._key = checksum, now
        self._repeated = now - self._key[1]

    def _tell(self, notice: Notice) -> None:
        with self._news:
            self._notices.append(notice)
            self._news.notify()
