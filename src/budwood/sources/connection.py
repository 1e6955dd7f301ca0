"""Opening a camera, a stream or a video file with FFmpeg, and taking its packets as they fall due."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import av
from av.container import InputContainer

from budwood.core.addresses import escaped, kind_of
from budwood.core.errors import InputError
from budwood.images.video import open_video

TIMEOUT = 10.0  # seconds, to connect and for each read
NETWORK = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https,crypto",  # a playlist cannot name a local file
    "rtsp_transport": "tcp",  # over UDP, a lost packet smears the picture until the next key frame
    "allowed_media_types": "video",
    "analyzeduration": "500000",  # microseconds
    "fpsprobesize": "0",
}


def is_camera(address: str) -> bool:
    return kind_of(address) == "camera" or address.startswith(("/dev/video", "/dev/v4l/"))


def connect(address: str) -> AbstractContextManager[InputContainer]:
    """Errors from FFmpeg hold the whole URL: show only their `strerror`."""
    if kind_of(address) == "stream":
        return av.open(escaped(address), options=NETWORK, timeout=TIMEOUT)
    if not is_camera(address):
        return open_video(address)
    if sys.platform == "win32":
        raise InputError("camera numbers do not work on Windows; give the camera's RTSP or HTTP address")
    if sys.platform == "darwin":
        return av.open(address, format="avfoundation", options={"framerate": "30"}, timeout=TIMEOUT)
    return av.open(f"/dev/video{int(address)}" if address.isdigit() else address, format="v4l2", timeout=TIMEOUT)


def paced(packets: Iterable["av.Packet[Any]"], closed: threading.Event) -> Iterator["av.Packet[Any]"]:
    """A recording's packets at the speed that it was recorded."""
    due, previous = time.monotonic(), None
    for packet in packets:
        stamp = float(packet.dts * packet.time_base) if packet.dts is not None and packet.time_base else None
        step = 1 / 25 if stamp is None or previous is None else stamp - previous
        due, previous = due + min(max(step, 0), TIMEOUT / 2), stamp
        closed.wait(due - time.monotonic())
        yield packet
