"""The HTTP API, against a real server process."""

import contextlib
import io
import itertools
import json
import re
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image

from tests.conftest import parts, run
from tests.media import jpeg
from tests.server import Server
from tests.services import until

AWKWARD = '<b>"a/../б"</b> 50%'  # noqa: RUF001


def uploads(images):
    return [("files", (f"{number}.jpg", jpeg(image))) for number, image in enumerate(images)]


class Folder:
    """A watched folder that stands in for a camera, and knows each file's label."""

    def __init__(self, path):
        self.path, self.labels, self._numbers = path, {}, itertools.count()
        path.mkdir()

    def show(self, images, labels):
        for image, label in zip(images, labels, strict=True):
            file = self.path / f"{next(self._numbers):04}.jpg"
            self.labels[str(file)] = label
            file.write_bytes(jpeg(image))

    def answers(self, questions):
        return {"answers": {question["id"]: self.labels[question["source"]] for question in questions}}


@contextlib.contextmanager
def events_of(server):
    rows, listening = [], threading.Event()

    def listen():
        with (
            contextlib.suppress(httpx.HTTPError),
            httpx.stream("GET", f"{server.url}/api/events", timeout=None, trust_env=False) as response,
        ):
            for line in response.iter_lines():
                listening.set()
                rows.extend([json.loads(line[5:])] if line.startswith("data:") else [])

    threading.Thread(target=listen, daemon=True).start()
    assert listening.wait(30)
    yield lambda kind: [row for row in rows if row["event"] == kind]


@pytest.fixture
def belt(tmp_path, only_asking):
    return Folder(tmp_path / "belt")


def test_from_nothing_through_teaching_and_editing_to_undo(tmp_path, day):
    with Server(tmp_path / "new") as server:
        assert "not been taught" in server.call("POST", "/predict", 409, files=uploads(day[0][:1]))["detail"]
        for label, name in (("good", "good"), ("rusty", AWKWARD)):
            learned = server.call("POST", "/teach", files=uploads(parts(6, classes=[label])[0]), data={"label": name})
        assert (learned["version"], learned["images"]) == (2, 6)

        rusty = day[0][day[1].index("rusty")]
        good, bad = server.call("POST", "/predict", files=[*uploads([rusty]), ("files", ("x.jpg", b"junk"))])
        assert (good["label"], good["source"], bad["source"]) == (AWKWARD, "0.jpg", "x.jpg")
        assert "not a picture" in bad["error"]
        assert server.call("POST", "/predict", content=jpeg(rusty)) == [good | {"source": "upload"}]
        near = server.call("POST", "/nearest", files={"file": jpeg(rusty)})
        assert [example["label"] for example in near[:3]] == [AWKWARD] * 3
        assert Image.open(io.BytesIO(server.http.get(near[0]["picture"]).content)).size == (224, 224)

        server.call("PATCH", f"/examples/{near[0]['digest']}", json={"label": "GOOD"})
        server.call("DELETE", f"/examples/{near[1]['digest']}")
        server.call("POST", "/classes/rename", json={"name": AWKWARD, "to": "rusty"})
        server.call("POST", "/experts/rename", json={"name": "scene-1", "to": "day"})
        assert server.get("/status")["classes"] == {"good": 7, "rusty": 4}
        assert server.get("/examples", label="rusty", expert="day", limit=3)["total"] == 4
        detail = server.get("/versions/3")
        assert (detail["added"], detail["removed"], detail["experts"][0]["change"]) == (
            {"good": 1},
            {AWKWARD: 1},
            "refitted",
        )
        server.call("POST", "/undo", json={"to": 2})
        assert server.call("POST", "/predict", files=uploads([rusty])) == [good]

        for method, path, status, options in (
            ("POST", "/predict", 400, {}),
            ("POST", "/teach", 422, {"files": uploads([rusty])}),
            ("POST", "/teach", 400, {"files": [("files", ("a.jpg", b"junk"))], "data": {"label": "a"}}),
            ("POST", "/answers", 400, {"json": {"answers": {"1": "good"}}}),
            ("POST", "/answers", 422, {"json": {"answers": {"9" * 30: "good"}}}),
            ("POST", "/undo", 400, {"json": {"to": 10**30}}),
            ("GET", "/versions/99", 404, {}),
            ("GET", "/images/none", 404, {}),
            ("GET", "/sources/0/picture", 404, {}),
            ("POST", "/approval/accept", 400, {}),
        ):
            assert isinstance(server.call(method, path, status, **options)["detail"], str)


def test_a_change_is_asked_about_learned_in_the_background_and_can_be_taken_back(model, belt, day, dusk):
    with Server(model.folder, "--source", belt.path) as server, events_of(server) as events:
        belt.show(day[0][:5] + dusk[0][:25], day[1][:5] + dusk[1][:25])
        questions = until(lambda: server.get("/questions"))
        assert len({question["group"] for question in questions}) < len(questions) == 10
        (change,) = server.get("/changes")
        assert change["camera"] == "belt"
        before, after = (
            Image.open(io.BytesIO(server.http.get(change[side][0]).content)) for side in ("before", "after")
        )
        assert before.resize((1, 1)).getpixel((0, 0))[1] > 2 * after.resize((1, 1)).getpixel((0, 0))[1]

        assert server.call("POST", f"/changes/{change['id']}/dismiss") == {"open": 0}
        assert server.call("DELETE", f"/changes/{change['id']}/dismiss") == {"open": 10}
        server.call("POST", "/answers", json=belt.answers(questions))
        assert "Grew expert 'scene-2'" in until(lambda: events("learned"))[0]["summary"]
        until(lambda: len(events("prediction")) == 30)
        belt.show(dusk[0][25:30], dusk[1][25:30])
        until(lambda: len(events("prediction")) == 35)
        assert events("prediction")[-1]["expert"] == "scene-2"

        server.call("DELETE", f"/answers/{questions[0]['id']}")
        assert sum(server.get("/status")["classes"].values()) == 49
        latest = server.get("/recent")[0]
        assert server.get("/nearest", recent=latest["id"])[0]["expert"] == "scene-2"
        assert server.call("POST", f"/recent/{latest['id']}/correct", json={"label": "bent"})["expert"] == "scene-2"
        metrics = server.http.get("/metrics").text
        assert sum(map(float, re.findall(r'budwood_predictions_total{camera="belt",.*} (.+)', metrics))) == 35
        assert 'budwood_changes_total{camera="belt"} 1.0' in metrics


def test_each_camera_has_its_own_alarm_and_a_least_confidence(model, belt, tmp_path, day, dusk):
    gate = Folder(tmp_path / "gate")
    settings = '[sources.belt]\nurl = "belt"\n[sources.gate]\nurl = "gate"\nleast_confidence = {rusty = 1.0}\n'
    (tmp_path / "line.toml").write_text(settings)
    with Server(model.folder, "--config", tmp_path / "line.toml") as server, events_of(server) as events:
        belt.show(dusk[0][:20], dusk[1][:20])
        gate.show(day[0][:20], day[1][:20])
        until(lambda: len(events("prediction")) == 40)
        assert [row["camera"] for row in events("change")] == ["belt"]
        rows = [row for row in events("prediction") if row["camera"] == "gate"]
        assert [row.get("guess") for row in rows if row["label"] == "unsure"] == ["rusty"] * day[1][:20].count("rusty")
        assert server.call("PUT", "/sources/1/crop", json={"crop": [0, 0, 0.5, 1]})["crop"] == [0, 0, 0.5, 1]
        assert Image.open(io.BytesIO(server.http.get("/api/sources/1/capture").content)).size == (112, 224)
    assert "crop = [0" in (tmp_path / "line.toml").read_text()


def test_a_burst_gets_one_verdict_with_its_capture_time(model, belt, tmp_path):
    (model.folder / "budwood.toml").write_text(f'[sources.belt]\nurl = "{belt.path}"\ngroup = "burst"\ngap = 1\n')
    with Server(model.folder) as server, events_of(server) as events:
        belt.show(*parts(4, classes=["rusty"]))
        (verdict,) = until(lambda: events("verdict"))
        assert (verdict["label"], verdict["frames"], verdict["time"]) == ("rusty", 4, events("prediction")[0]["time"])


def test_predictions_go_on_while_a_writer_holds_the_model(model, belt, day, dusk):
    with Server(model.folder, "--source", belt.path) as server, events_of(server) as events:
        belt.show(day[0][:2], day[1][:2])
        until(lambda: len(events("prediction")) == 2)
        with contextlib.closing(sqlite3.connect(model.folder / "model.sqlite")) as writer:
            writer.execute("BEGIN EXCLUSIVE")
            belt.show(dusk[0][:20], dusk[1][:20])
            until(lambda: len(events("prediction")) == 22)
            assert server.call("POST", "/predict", content=jpeg(day[0][0]))[0]["label"] == day[1][0]
        belt.show(dusk[0][20:25], dusk[1][20:25])
        assert len(until(lambda: server.get("/questions"))) == 10


def test_a_camera_adapts_to_dusk_and_asks_for_a_spot_check(model, tmp_path, day, dusk):
    belt = Folder(tmp_path / "belt")
    with Server(model.folder, "--source", belt.path) as server, events_of(server) as events:
        belt.show(day[0][:5] + dusk[0][:25], day[1][:5] + dusk[1][:25])
        assert "Adapted 'day'" in until(lambda: events("learned"))[0]["summary"]
        assert until(lambda: server.get("/questions"))
        adapted = server.get("/status")["experts"][0]
        assert (adapted["method"], adapted["provisional"]) == ("adapted", True)
        assert server.get("/versions/2")["experts"][0]["change"] == "new"


def test_approval_mode_holds_what_was_learned(model, belt, dusk):
    with Server(model.folder, "--source", belt.path) as server, events_of(server) as events:
        server.call("PUT", "/approval", json={"enabled": True})
        belt.show(dusk[0][:20], dusk[1][:20])
        server.call("POST", "/answers", json=belt.answers(until(lambda: server.get("/questions"))))
        assert until(lambda: events("learned"))[0]["serving"] == 1
        belt.show(dusk[0][20:50], dusk[1][20:50])
        until(lambda: len(events("prediction")) == 50)
        assert {row["expert"] for row in events("prediction")} == {model.predict(dusk[0][60]).expert} == {"day"}
        assert (len(events("change")), server.get("/questions")) == (1, [])
        assert server.call("POST", "/approval/accept")["serving"] == 2
        assert server.call("POST", "/predict", content=jpeg(dusk[0][60]))[0]["expert"] == "scene-2"


def test_uploads_that_arrive_together_each_get_their_own_answer(model, day):
    bodies = [jpeg(image) for image in day[0][:24]]
    bodies[5] = b"not a picture"
    with Server(model.folder) as server, ThreadPoolExecutor(8) as pool:

        def post(body):
            reply = server.http.post("/api/predict", content=body)
            return reply.status_code, reply.json()

        together, alone = list(pool.map(post, bodies)), list(map(post, bodies))
    assert together.pop(5) == alone.pop(5) != alone[0]
    for (status, (ours,)), (_, (theirs,)) in zip(together, alone, strict=True):
        assert (status, ours["label"]) == (200, theirs["label"])
        assert ours["novelty"] == pytest.approx(theirs["novelty"], abs=1e-3)


def test_other_pages_hosts_and_large_uploads_are_refused(model, day):
    (model.folder / "budwood.toml").write_text("[server]\nupload_limit_mb = 1\n")
    with Server(model.folder) as server:
        assert server.token is None
        server.call("POST", "/undo", 403, headers={"Origin": "http://other.example"})
        server.call("POST", "/undo", 403, headers={"Origin": "null"})
        server.call("GET", "/status", 403, headers={"Sec-Fetch-Site": "same-site"})
        server.call("GET", "/status", 400, headers={"Host": f"other.example:{server.port}"})
        assert server.call("GET", "/status", headers={"Origin": server.url})["version"] == 1
        for body in (b"x" * 1_000_001, iter([b"x" * 600_000] * 2)):
            assert "1,000,000 bytes" in server.call("POST", "/predict", 413, content=body)["detail"]

        page = server.http.get("/docs").text
        assert "//" not in "".join(re.findall(r'(?:src|href)="(.*?)"', page))
        assert all(server.http.get(asset).is_success for asset in re.findall(r'(?:src|href)="(.*?)"', page))
        assert "/api/predict" in server.http.get("/openapi.json").json()["paths"]
        assert "Cannot listen" in run("serve", model.folder, "--port", server.port, status=1).stderr


def test_a_server_that_others_can_reach_makes_a_token_and_keeps_it(model):
    (model.folder / "budwood.toml").write_text('[server]\nallowed_hosts = ["line.example"]\n')
    with Server(model.folder) as server:
        token = server.token
        assert len(token) >= 32
        assert stat.S_IMODE((model.folder / ".token").stat().st_mode) == 0o600
        assert server.http.get("/metrics").status_code == 401
        server.call("GET", "/status", 401, headers={"Authorization": "Bearer wrong"})
        server.call("POST", "/login", 401, json={"token": "wrong"})
        server.call("GET", "/status", headers={"Authorization": f"Bearer {token}", "Host": "line.example"})
        assert "HttpOnly" in server.http.post("/api/login", json={"token": token}).headers["set-cookie"]
        server.get("/status")
        server.stop()
        assert server.start().token == token


@pytest.mark.parametrize(
    ("host", "local"), [("127.0.0.1", True), ("::1", True), ("0.0.0.0", False), ("pi.local", False)]
)
def test_only_loopback_goes_without_a_token(host, local):
    from budwood.server.guard import is_loopback

    assert is_loopback(host) == local
