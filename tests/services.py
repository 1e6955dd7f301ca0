"""Real servers for tests, on free loopback ports. Each can be killed and started again at the same address."""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from fractions import Fraction
from pathlib import Path

import av
import pytest

SEARCHED = os.pathsep.join([str(Path(__file__).parents[1] / ".services/bin"), os.environ["PATH"], "/usr/sbin"])
RATE = 20  # frames a second, of clips and streams


def program(name):
    return shutil.which(name, path=SEARCHED) or pytest.skip(f"{name} is not installed; `make test` installs it")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.02)
    return value


def _encode(container, pictures, size):
    """Encodes one picture for each step of the iteration."""
    options = {"preset": "ultrafast", "tune": "zerolatency", "g": "5", "qp": "18", "threads": "1"}
    stream = container.add_stream("libx264", RATE, options, width=size[0], height=size[1], pix_fmt="yuv420p")
    for number, picture in enumerate(pictures):
        frame = av.VideoFrame.from_image(picture)
        frame.pts, frame.time_base = number, Fraction(1, RATE)
        container.mux(stream.encode(frame))
        yield
    container.mux(stream.encode())


def write_clip(path, pictures):
    with av.open(str(path), "w") as container:
        list(_encode(container, pictures, pictures[0].size))
    return path


class _Server:
    def __init__(self, folder):
        self.folder, self.port, self._process = Path(folder), free_port(), None
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        command, log = self._command(), self.folder / f"{self.port}.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

        def listening():
            assert self._process.poll() is None, log.read_text()
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", self.port)) == 0

        until(listening)
        return self

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()


class Mosquitto(_Server):
    """A broker that keeps nothing when it is killed. `login` is a user name and a password."""

    def __init__(self, folder, login=None):
        super().__init__(folder)
        self._login = login

    def _command(self):
        lines = [f"listener {self.port} 127.0.0.1", f"allow_anonymous {str(not self._login).lower()}"]
        lines.append("user root")  # as root it would turn into a user that cannot read the folder; else ignored
        if self._login:
            passwords = self.folder / f"{self.port}.passwords"
            passwords.unlink(missing_ok=True)
            subprocess.run([program("mosquitto_passwd"), "-b", "-c", passwords, *self._login], check=True)
            lines.append(f"password_file {passwords}")
        (self.folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
        return [program("mosquitto"), "-c", "mosquitto.conf"]


class RtspServer(_Server):
    """MediaMTX, fed H.264 from a clip or a list of pictures, round and round. `show` changes what it films."""

    def __init__(self, folder, footage, login=None):
        super().__init__(folder)
        self._login, self._stopped, self._camera = login, threading.Event(), None
        self._bare_url = f"rtsp://127.0.0.1:{self.port}/camera"
        self.url = self._bare_url.replace("//", f"//{':'.join(login)}@") if login else self._bare_url
        self.show(footage)

    def show(self, footage):
        if isinstance(footage, str | Path):
            with av.open(str(footage)) as clip:
                footage = [frame.to_image() for frame in clip.decode(video=0)]
        self._size, self._pictures = footage[0].size, itertools.cycle(footage)

    def start(self):
        super().start()
        self._stopped.clear()
        filming = threading.Event()
        self._camera = threading.Thread(target=self._film, args=[filming], daemon=True)
        self._camera.start()
        until(filming.is_set)
        return self

    def kill(self):
        self._stopped.set()
        super().kill()
        if self._camera:
            self._camera.join()

    def _command(self):
        viewer = {"user": "any", "permissions": [{"action": "read"}]}
        if self._login:
            digest = base64.b64encode(hashlib.sha256(self._login[1].encode()).digest()).decode()
            viewer |= {"user": self._login[0], "pass": f"sha256:{digest}"}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "any", "permissions": [{"action": "publish"}]}, viewer],
            "paths": {"camera": {}},
        }
        (self.folder / "mediamtx.yml").write_text(json.dumps(settings))
        return [program("mediamtx"), "mediamtx.yml"]

    def _film(self, filming):
        pictures = iter(lambda: next(self._pictures), None)
        with (
            contextlib.suppress(av.FFmpegError),  # the server was killed
            av.open(self._bare_url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as container,
        ):
            for _ in _encode(container, pictures, self._size):
                filming.set()
                if self._stopped.wait(1 / RATE):
                    break
