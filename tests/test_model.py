"""Teaching, predicting and going back, through the Python interface."""

import contextlib
import io
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import budwood
from tests.conftest import CLASSES, parts


def query(model, sql):
    with contextlib.closing(sqlite3.connect(model.folder / "model.sqlite")) as connection, connection:
        return connection.execute(sql).fetchall()


def test_every_form_of_an_image_gets_the_same_answer(model, day, tmp_path):
    image, file = day[0][0], tmp_path / "part.png"
    image.save(file)
    answers = [model.predict(form) for form in (file, str(file), file.read_bytes(), image, np.asarray(image))]
    assert {(answer.label, answer.confidence, answer.novelty) for answer in answers} == {
        (day[1][0], answers[0].confidence, answers[0].novelty)
    }
    assert answers[0].source == str(file)


def test_an_unreadable_image_raises_alone_and_takes_its_place_in_a_list(model, day):
    with pytest.raises(budwood.ImageError):
        model.predict(b"junk")
    results = model.predict([day[0][0], "missing.jpg", day[0][1]])
    assert [type(result) for result in results] == [budwood.Prediction, budwood.Unreadable, budwood.Prediction]
    assert model.predict([]) == []


def test_it_works_from_five_images_of_one_class(tmp_path, encoder):
    model = budwood.open(tmp_path / "m", encoder)
    model.teach(parts(5, classes=["good"])[0], "good")
    familiar, strange = (model.predict(parts(20, seed=5, classes=[label])[0]) for label in ("good", "gear"))
    assert sum(answer.unfamiliar for answer in familiar) <= 2
    assert all(answer.unfamiliar for answer in strange)
    assert model.status().experts[0].provisional


def test_more_of_the_same_and_a_new_class_extend_but_a_new_condition_grows(model, day, dusk):
    assert model.teach(day[0][:20], day[1][:20]).outcome == "extended"
    assert model.teach(*parts(8, classes=["gear"])).expert == "day"
    grown = model.teach(dusk[0][:20], dusk[1][:20])
    assert (grown.outcome, grown.expert, grown.version) == ("grown", "scene-2", 4)
    assert {answer.expert for answer in model.predict(dusk[0][20:40])} == {"scene-2"}
    assert {answer.expert for answer in model.predict(day[0][20:40])} == {"day"}


def test_a_new_expert_knows_the_classes_that_only_its_relative_has_seen(model):
    model.teach(*parts(9, "smear", classes=["good", "cracked", "rusty"]), expert="smear")
    assert model.status().experts[1].classes["chipped"] == 0
    assert model.evaluate(*parts(10, "smear", seed=3, classes=["chipped"]), expert="smear").accuracy >= 0.5
    model.forget(label="chipped")
    assert all("chipped" not in expert.classes for expert in model.status().experts)


def test_teaching_again_changes_nothing_and_another_label_corrects(model, photos):
    assert model.teach(photos).outcome == "unchanged"
    file = next(photos.glob("good/*"))
    assert "Changed the label of 1 image" in model.teach([file], ["RUSTY "]).summary
    assert model.status().classes == {"chipped": 10, "cracked": 10, "good": 9, "rusty": 11}


def test_bad_and_contradictory_images_are_skipped_and_the_rest_learned(model, day):
    learned = model.teach(
        [day[0][0], b"junk", day[0][1], day[0][1], day[0][2]], [day[1][0], "good", "good", "rusty", None]
    )
    assert learned.images == 1
    assert sorted(problem.source for problem in learned.skipped) == [f"<image {number}>" for number in (1, 2, 3, 4)]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("during", ["reading", "fitting"])
def test_a_failed_teach_leaves_the_model_as_it_was(model, dusk, failure, during, monkeypatch):
    def fail(*_):
        raise failure

    before = (model.folder / "model.sqlite").read_bytes()
    monkeypatch.setattr("budwood.routing.router.Router.fit", fail)
    with pytest.raises(failure):
        model.teach(dusk[0][:12], dusk[1][:12], expert="dusk", progress=fail if during == "reading" else None)
    assert (model.folder / "model.sqlite").read_bytes() == before
    assert [file.name for file in model.folder.iterdir()] == ["model.sqlite"]


def test_a_process_killed_inside_its_transaction_leaves_the_old_version(model, photos, day):
    before = model.predict(day[0][:3])
    script = (
        "import os, sys, budwood, budwood.routing.router as r; r.Router.fit = lambda *_: os._exit(9); "
        "budwood.open(sys.argv[1]).teach(sys.argv[2], expert='twin')"
    )
    assert subprocess.run([sys.executable, "-c", script, model.folder, photos]).returncode == 9
    assert budwood.open(model.folder).predict(day[0][:3]) == before
    assert len(model.log()) == 1


def test_writers_take_turns(model, day):
    with ThreadPoolExecutor(3) as pool:
        jobs = [
            pool.submit(budwood.open(model.folder, model.encoder).teach, day[0][n::12], day[1][n::12]) for n in range(3)
        ]
    assert sorted(job.result().version for job in jobs) == [2, 3, 4]
    assert sum(model.status().classes.values()) == 55


def test_images_are_kept_with_their_labels(model, photos):
    rows = query(model, "SELECT label, source, data FROM examples JOIN images USING (digest)")
    assert len(rows) == 40
    for label, source, data in rows:
        assert f"/{label}/" in source
        assert np.array_equal(Image.open(io.BytesIO(data)), Image.open(source))


def test_forgetting_an_image_gives_the_model_that_never_saw_it(model, photos, day, tmp_path):
    before, extra = model.predict(day[0][:4]), tmp_path / "extra.png"
    day[0][9].save(extra)
    model.teach([extra], ["gear"], expert="day")
    assert model.predict(day[0][:4]) != before
    extra.unlink()  # it is still found by its path
    model.forget(image=extra)
    assert model.predict(day[0][:4]) == before
    model.forget(image=next(photos.glob("good/*")).read_bytes())
    assert model.status().classes["good"] == 9


def test_forgetting_everything_leaves_an_empty_model_that_undo_refills(model, day):
    model.forget(expert="DAY")
    with pytest.raises(budwood.ModelError, match="not been taught"):
        model.predict(day[0][0])
    model.undo()
    assert model.status().classes == dict.fromkeys(CLASSES, 10)


@pytest.mark.parametrize("what", [{"expert": "night"}, {"label": "bent"}, {"image": "never.jpg"}, {}])
def test_forgetting_what_is_not_there_is_refused(model, what):
    with pytest.raises(budwood.InputError):
        model.forget(**what)
    assert model.status().version == 1


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["teach", "grow", "forget", "undo", "jump"]), min_size=3, max_size=6), st.randoms())
def test_undo_always_restores_exactly(model, day, steps, random):
    def content():
        return model.status().experts, model.predict(day[0][0])

    model.undo(1)
    stack = [content()]
    stacks = {model.status().version: list(stack)}
    for step in steps:
        rows = random.sample(range(60), 4)
        if step == "jump":
            target = random.choice(list(stacks))
            model.undo(target)
            stack = list(stacks[target])
        elif step == "undo" and len(stack) > 1:
            model.undo()
            stack.pop()
        elif step == "forget" and len(model.status().classes) > 1:
            model.forget(label=min(model.status().classes))
            stack.append(content())
        elif step in ("teach", "grow"):
            learned = model.teach([day[0][r] for r in rows], [day[1][r] for r in rows], expert=step)
            stack += [content()] * (learned.outcome != "unchanged")
        assert content() == stack[-1]
        stacks[model.status().version] = list(stack)


def test_a_newer_format_a_foreign_folder_and_damage_are_named(model, photos, tmp_path, day):
    query(model, "UPDATE blobs SET data = x'00'")
    with pytest.raises(budwood.ModelError, match="expert 'day' is damaged"):
        budwood.open(model.folder).predict(day[0][0])
    query(model, "PRAGMA user_version = 99")
    with pytest.raises(budwood.ModelError, match="newer budwood"):
        budwood.open(model.folder)
    for foreign in (photos, next(photos.glob("*/*"))):
        with pytest.raises(budwood.ModelError, match="not a budwood model"):
            budwood.open(foreign)
    with pytest.raises(budwood.ModelError, match="no model at"):
        budwood.open(tmp_path / "typo", create=False)


def test_predicting_imports_nothing_heavy(model, photos):
    script = (
        "import sys, budwood; budwood.open(sys.argv[1]).predict(sys.argv[2]); "
        "print({'torch', 'scipy', 'sklearn', 'onnx', 'av', 'matplotlib', 'huggingface_hub'} & set(sys.modules))"
    )
    line = [sys.executable, "-c", script, model.folder, next(photos.glob("*/*"))]
    assert subprocess.check_output(line, text=True) == "set()\n"


def test_renaming_keeps_the_answers_and_merging_equals_teaching_together(model, day, dusk, tmp_path, photos):
    model.teach(dusk[0][:12], dusk[1][:12], expert="dusk")
    before = model.predict(dusk[0][20])
    model.rename("a night", expert="dusk")
    after = model.predict(dusk[0][20])
    assert (after.expert, after.label, after.novelty) == ("a night", before.label, before.novelty)

    model.rename("DAY", expert="a night")
    together = budwood.open(tmp_path / "together", model.encoder)
    together.teach(photos, expert="day")
    together.teach(dusk[0][:12], dusk[1][:12], expert="day")
    assert model.predict(day[0][:4]) == together.predict(day[0][:4])

    model.rename("Good", label="good")
    model.rename("cracked", label="chipped")
    assert set(model.status().classes) == {"Good", "cracked", "rusty"}


def test_approval_mode_holds_versions_until_they_are_accepted_or_rejected(model):
    gears, labels = parts(6, classes=["gear"])
    model.require_approval()
    model.teach(gears, labels)
    assert (model.status().serving, model.status().version) == (1, 2)
    assert model.predict(gears[0]).label != "gear"
    with pytest.raises(budwood.InputError, match="accept or reject"):
        model.require_approval(False)
    model.reject()
    assert (model.status().serving, "gear" in model.status().classes) == (3, False)
    model.teach(gears, labels)
    model.accept()
    assert model.predict(gears[0]).label == "gear"
    model.undo()
    assert model.predict(gears[0]).label != "gear"


def test_a_model_that_has_long_been_unchanged_sees_the_next_lesson_at_once(model, dusk, monkeypatch):
    monkeypatch.setattr("budwood.store.database.COARSEST_CLOCK", 0.05)
    time.sleep(0.1)
    assert model.store.stamp()
    assert {model.predict(dusk[0][30]).expert for _ in range(3)} == {"day"}
    budwood.open(model.folder).teach(dusk[0][:24], dusk[1][:24], expert="dusk")
    assert model.predict(dusk[0][30]).expert == "dusk"
