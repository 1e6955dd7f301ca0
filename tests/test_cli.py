import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from PIL import Image

from benchmarks.streams import six_task_stream, write_table
from budwood.cli import app
from tests.conftest import parts, run, save_classes
from tests.services import write_clip

COMMANDS = typer.main.get_command(app).commands
REFERENCE = Path(__file__).parents[1] / "docs" / "command-line.md"


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def recording(tmp_path, day, dusk):
    lines = [("path", "label", "task")]
    for task, (images, labels) in (("day", day), ("dusk", dusk)):
        for number in range(55):
            images[number].save(tmp_path / f"{task}{number}.jpg", quality=90)
            lines.append((f"{task}{number}.jpg", labels[number], task))
    with (tmp_path / "recording.csv").open("w", newline="") as file:
        csv.writer(file).writerows(lines)
    return tmp_path / "recording.csv"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_and_every_option_is_in_the_reference(name):
    assert re.search(rf"Examples:\s+budwood {name}", COMMANDS[name].help)
    section = REFERENCE.read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    for parameter in COMMANDS[name].params:
        if parameter.param_type_name == "option":
            assert parameter.help
            assert any(flag in section for flag in parameter.opts + parameter.secondary_opts)


def test_teach_status_log_undo_and_forget(tmp_path, photos):
    assert "Grew expert 'scene-1' from 40 images of 4 classes" in run("teach", "m", photos, cwd=tmp_path).stdout
    run("forget", "m", "--class", "Rusty", cwd=tmp_path)
    assert "rusty" not in run("status", "m", cwd=tmp_path).stdout
    run("undo", "m", cwd=tmp_path)
    assert rows(run("status", "m", "--format", "json", cwd=tmp_path))[0]["classes"]["rusty"] == 10
    assert [row["action"] for row in rows(run("log", "m", "--format", "jsonl", cwd=tmp_path))] == [
        "teach",
        "forget",
        "undo",
    ]


def test_predict_gives_an_unreadable_file_its_own_row(model, photos, tmp_path):
    file = next(photos.glob("rusty/*"))
    (tmp_path / "b.jpg").write_bytes(file.read_bytes()[:2048])
    bad, good = rows(run("predict", "model", "./b.jpg", file, "--format", "jsonl", cwd=tmp_path, status=3))
    assert bad == {"source": "./b.jpg", "error": "./b.jpg is cut short after 2,048 bytes"}
    assert list(good) == ["source", "label", "confidence", "expert", "novelty", "unfamiliar"]
    assert (good["source"], good["label"], good["unfamiliar"]) == (str(file), "rusty", False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["teach", "new", "empty"], "no pictures"),
        (["teach", "new", "nowhere"], "nowhere does not exist"),
        (["teach", "new", "loose"], "has no label"),
        (["teach", "new", "loose", "--label", "a", "--method", "magic"], "no method 'magic'"),
        (["teach", "loose", "loose"], "not a budwood model"),
        (["predict", "model", "empty"], "no pictures"),
        (["predict", "model", "nowhere.jpg"], "does not exist"),
        (["predict", "model", "loose", "--expert", "night"], "no expert 'night'"),
        (["predict", "new", "loose"], "no model at new"),
        (["watch", "model", "loose", "--replay"], "needs labels"),
        (["review", "model", "--answer", "7=good"], "7 is not open"),
        (["undo", "model", "--to", "9"], "no version 9"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(arguments, cause, model, tmp_path, day):
    for name in ("empty", "loose"):
        (tmp_path / name).mkdir()
    day[0][0].save(tmp_path / "loose" / "a.jpg")
    (line,) = run(*arguments, cwd=tmp_path, status=1).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "new").exists()


def test_wrong_usage_is_status_2(model):
    assert "--format" in run("predict", model.folder, "a.jpg", "--format", "xml", status=2).stderr


def test_ctrl_c_during_teach_changes_nothing(model, photos, tmp_path):
    (tmp_path / "long.csv").write_text("path,label\n" + f"{next(photos.glob('good/*'))},gear\n" * 50_000)
    line = [sys.executable, "-m", "budwood", "teach", model.folder, tmp_path / "long.csv"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        assert "of 50,000" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert model.status().version == 1


def test_names_stay_text_in_tables_folders_and_reports(model, tmp_path):
    name = "=../<b>SUM</b>"
    images, labels = parts(6, classes=["gear"])
    model.teach(images, name)
    save_classes(tmp_path / "in", images[:2], labels[:2])
    for _ in range(2):
        result = run("predict", "model", "in", "--format", "csv", "--sort-into", "in/sorted", cwd=tmp_path)
        assert [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))] == [f"'{name}"] * 2
    (folder,) = (tmp_path / "in" / "sorted").iterdir()
    assert (folder.name, sorted(os.listdir(folder))) == ("=..%2F%3Cb%3ESUM%3C%2Fb%3E", ["0.jpg", "1.jpg"])
    run("evaluate", "model", "in", "--report", "report.html", cwd=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;SUM" in page
    assert "<b>SUM" not in page
    assert page.count("data:image/jpeg") == 4


def test_evaluate_counts_by_class_and_expert(model, day, tmp_path):
    labels = ["Rusty" if number == day[1].index("good") else label for number, label in enumerate(day[1])]
    (result,) = rows(run("evaluate", model.folder, save_classes(tmp_path / "t", day[0], labels), "--format", "json"))
    assert (result["count"], result["classes"]["rusty"]["count"], result["experts"]["day"]["count"]) == (60, 16, 60)
    assert result["confusion"]["rusty"]["good"] == 1
    assert result["accuracy"] == 1 - len(result["mistakes"]) / 60


def test_a_video_can_be_taught_and_predicted(model, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", parts(8, classes=["gear"])[0])
    run("teach", model.folder, clip, "--label", "gear")
    answers = rows(run("predict", model.folder, clip, "--format", "jsonl"))
    assert [(row["video_frame"], row["label"]) for row in answers] == [(number, "gear") for number in range(8)]


def test_replay_answers_from_the_labels(model, recording):
    result = run("watch", model.folder, recording, "--replay", "--format", "jsonl")
    events = rows(result)
    assert {event["event"] for event in events} == {"prediction", "change", "question", "learned"}
    assert [event["frame"] for event in events if event["event"] == "prediction"] == list(range(110))
    assert re.search(r"Watched 110 frames .* 1 change, .* right", result.stderr)


def test_a_replay_denies_an_alarm_inside_one_task_and_routes_by_task(model, recording):
    recording.write_text(recording.read_text().replace(",dusk\n", ",day\n"))
    events = rows(run("watch", model.folder, recording, "--replay", "--routing", "oracle", "--format", "jsonl"))
    assert [event["event"] for event in events if event["event"] != "prediction"] == ["change"]


def test_review_lists_and_takes_answers(model, recording, dusk, tmp_path):
    assert "QUESTION 10" in run("watch", model.folder, recording, "--no-adapt").stdout
    listed = rows(run("review", model.folder, "--format", "jsonl", "--pictures", tmp_path / "look"))
    assert Image.open(listed[0]["picture"]).size == (224, 224)
    answers = [f"--answer={row['id']}={dusk[1][row['frame'] - 55]}" for row in listed[1:]]
    assert "Grew expert 'scene-2' from 9 answers" in run("review", model.folder, *answers).stdout
    run("review", model.folder, "--skip", listed[0]["id"])
    assert "no open questions" in run("review", model.folder).stderr


def test_review_prompts_on_a_terminal(model, dusk):
    list(model.watch(dusk[0][:20], adapt=False))
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "budwood", "review", model.folder], stdin=theirs, stdout=theirs):
        os.close(theirs)
        os.write(ours, b"\nGOOD\nbent\ny\ntypo\nn\n/s\n/q\n")
        shown = b""
        while b"Version 2" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    assert "▀" in shown.decode(errors="ignore")
    status = model.status()
    assert (sum(status.classes.values()), status.classes["bent"], status.open_questions) == (43, 1, 6)


def test_the_demo_learns_what_the_frozen_model_cannot(tmp_path):
    table = run("demo", "--keep", "kept", cwd=tmp_path).stdout
    scores = {line[:14].strip(): [int(n) for n in re.findall(r"\d+", line)] for line in table.splitlines()[1:]}
    for phase in ("Dusk", "A new part"):
        learning, frozen, alarms, _ = scores[phase]
        assert learning > max(frozen + 5, 90)
        assert alarms >= 1
    assert scores["Daylight again"][0] >= 95
    assert Image.open(tmp_path / "budwood-demo.png").width > 1000
    assert "is not empty" in run("demo", "--keep", "kept", cwd=tmp_path, status=1).stderr


def test_the_six_task_stream_replays_from_start_to_end(data, tmp_path):
    stream = six_task_stream(0, visit=400)  # half the length of the benchmark
    write_table(tmp_path / "teach.csv", stream.taught)
    write_table(tmp_path / "stream.csv", stream.frames)
    run("teach", "m", "teach.csv", cwd=tmp_path)
    events = rows(run("watch", "m", "stream.csv", "--replay", "--format", "jsonl", cwd=tmp_path))
    said = [event["label"] for event in events if event["event"] == "prediction"]
    assert sum(label == truth for label, truth in zip(said, stream.frames.labels, strict=True)) >= 0.75 * 4800
    assert sum(event["event"] == "question" for event in events) <= 600


def test_a_replay_answers_the_questions_that_an_earlier_watch_left(model, recording):
    run("watch", model.folder, recording, "--no-adapt")
    events = rows(run("watch", model.folder, recording, "--replay", "--format", "jsonl"))
    assert [event["event"] for event in events[:12]] == ["question"] * 10 + ["learned", "prediction"]
