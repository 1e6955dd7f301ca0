"""A real camera, broker and server together, each killed in turn."""

import contextlib
import json
import signal
import subprocess
import sys

from tests.conftest import parts, run
from tests.server import Server
from tests.services import Mosquitto, RtspServer, until
from tests.test_outputs import Listener

PASSWORD = "s3cret-Word"


def test_nothing_is_lost_and_no_help_is_needed(model, tmp_path):
    rusty, gears = parts(6, classes=["rusty"])[0], parts(40, classes=["gear"])[0]
    with RtspServer(tmp_path, rusty, ("viewer", PASSWORD)) as camera, Mosquitto(tmp_path) as broker:
        settings = f'[sources.belt]\nurl = "{camera.url}"\n[mqtt]\nport = {broker.port}\ndebounce = 0.2\n'
        (tmp_path / "line.toml").write_text(settings)
        with Server(model.folder, "--config", tmp_path / "line.toml") as server:
            with Listener(broker) as listener:
                listener.wait("budwood/belt/label", "rusty")
                camera.kill()
                listener.wait("budwood/belt/source", "lost")
            broker.kill()
            camera.show(gears)
            camera.start()
            broker.start()

            def gear_questions():
                return [q for q in server.get("/questions") if q["change"] == server.get("/changes")[0]["id"]]

            until(lambda: any(row["novelty"] > 2 for row in server.get("/recent")[:1]))
            first, *others = until(gear_questions)
            shown = json.dumps([server.get(path) for path in ("/sources", "/questions", "/recent", "/changes")])
            server.call("POST", "/answers", json={"answers": {question["id"]: "gear" for question in others}})
            server.stop(kill=True)

            server.start()
            assert first["id"] in [question["id"] for question in server.get("/questions")]
            until(lambda: server.get("/status")["classes"].get("gear") == len(others))
            with Listener(broker) as listener:
                listener.wait("budwood/belt/label", "gear")
                listener.wait("budwood/status", "online")
            shown += server.http.get("/metrics").text
    assert PASSWORD not in shown + "".join(server.messages)
    assert PASSWORD.encode() not in (model.folder / "model.sqlite").read_bytes()


def test_predict_reads_a_stream_and_no_mistake_shows_its_password(model, tmp_path):
    with RtspServer(tmp_path, parts(6, classes=["rusty"])[0], ("viewer", PASSWORD)) as camera:
        with contextlib.closing(model.predictions(camera.url)) as answers:
            assert next(answers).label == "rusty"
        for arguments in (("teach", camera.url), ("evaluate", camera.url), ("predict", "a.jpg", camera.url)):
            result = run(arguments[0], model.folder, *arguments[1:], status=1)
            assert "is a stream" in result.stderr
            assert PASSWORD not in result.stdout + result.stderr


def test_watch_follows_a_stream_until_ctrl_c(model, tmp_path):
    with RtspServer(tmp_path, parts(6, classes=["rusty"])[0], ("viewer", PASSWORD)) as camera:
        line = [sys.executable, "-m", "budwood", "watch", model.folder, camera.url, "--format", "jsonl"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            row = json.loads(process.stdout.readline())
            process.send_signal(signal.SIGINT)
            messages = process.communicate()[1]
    assert (row["label"], process.returncode) == ("rusty", 0)
    assert "Watched" in messages
    assert PASSWORD not in row["source"] + messages
