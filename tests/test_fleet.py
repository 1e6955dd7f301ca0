"""Packs and merges, between real models of the simulated inspection line."""

import dataclasses
import functools
import itertools
import shutil
import zipfile

import numpy as np
import pytest

import budwood
from benchmarks.data import load
from budwood.encoders.encoder import Encoder
from budwood.learning.panels import expert_parts
from budwood.store import packs
from tests.conftest import parts, run
from tests.server import Server

lesson = functools.cache(parts)


@pytest.fixture
def device(tmp_path, taught_file, encoder):
    """Makes models: copies of one ancestor that knows daylight, or empty ones."""

    def make(name, *, empty=False):
        if not empty:
            (tmp_path / name).mkdir()
            shutil.copy(taught_file, tmp_path / name)
        return budwood.open(tmp_path / name, encoder)

    return make


def held(model):
    with model.store.reading() as session:
        return [(example.digest, example.expert, example.label) for example in session.examples.where()]


def fitted(model):
    with model.store.reading() as session:
        return expert_parts(session)


def sizes(model):
    return {expert.name: sum(expert.classes.values()) for expert in model.status().experts}


def packed(model, **options):
    file = model.folder.with_suffix(".pack")
    model.pack(file, **options)
    return file


def test_thirds_merged_are_as_good_as_one_device_taught_it_all(data, device):
    train, test = load("photo").split(0)
    train, test = train.shuffled(0).take(range(150)), test.shuffled(0).take(range(200))
    whole, thirds = device("whole", empty=True), [device(name, empty=True) for name in "abc"]
    whole.teach(train.paths, train.labels)
    for start, third in enumerate(thirds):
        third.teach(train.paths[start::3], train.labels[start::3])
    thirds[0].merge(*map(packed, thirds[1:]))
    assert sizes(thirds[0]) == {"scene-1": 150}
    merged, one = (model.evaluate(test.paths, test.labels).accuracy for model in (thirds[0], whole))
    assert one > 0.85
    assert abs(merged - one) <= 0.005


def test_a_fourth_device_handles_the_others_conditions_without_an_alarm(device):
    conditions, fleet = ("daylight", "dusk", "smear"), device("fleet", empty=True)
    cameras = [device(condition) for condition in conditions]
    for camera, condition in zip(cameras, conditions, strict=True):
        camera.teach(*lesson(40, condition, 3))
    assert list(sizes(cameras[1])) == list(sizes(cameras[2])) == ["day", "scene-2"]  # one name for two situations
    fleet.merge(*(camera.folder for camera in cameras))
    assert sizes(fleet) == {"day": 80, "scene-2": 40, "scene-3": 40}

    visits = [lesson(30, condition, 4) for condition in conditions]
    frames, truth = ([item for visit in visits for item in visit[column]] for column in (0, 1))
    fourth, alone = device("fourth"), device("alone")
    fourth.merge(packed(fleet))
    events = list(fourth.watch(frames))
    assert not any(event.change for event in events)
    assert [event.question.reason for event in events if event.question] in ([], ["oddity"])
    assert np.mean([event.prediction.label == truth[event.frame] for event in events if event.prediction]) > 0.8
    assert any(event.change for event in alone.watch(frames))


def test_no_order_or_repetition_counts_an_example_twice(device):
    a, b = device("a"), device("b")
    a.teach(*lesson(40, "dusk", 3))
    b.teach(*lesson(30, "dusk", 4))
    b.teach(*lesson(30, "daylight", 4))
    files, results = [packed(a), packed(b)], []
    for number, order in enumerate(itertools.permutations(files)):
        at_once, in_turn = device(f"once-{number}", empty=True), device(f"turn-{number}")
        at_once.merge(*order)
        for file in order:
            in_turn.merge(file)
        results += [at_once, in_turn]
    a.merge(b.folder)
    b.merge(a.folder)
    for model in (*results, a, b):
        assert sizes(model) == {"day": 70, "scene-2": 70}
        assert held(model) == held(a)
    assert fitted(results[0]) == fitted(results[2])
    version = a.status().version
    assert not a.merge(*files, a.folder, b.folder).changed
    assert a.status().version == version


def test_what_a_stream_learned_travels_with_its_unlabelled_frames(device, dusk):
    a, b, (images, labels) = device("a"), device("b"), dusk
    list(a.watch(images, oracle=lambda questions: [labels[question.frame] for question in questions], adapt=False))
    assert None in {label for _, _, label in held(a)}
    b.merge(packed(a))
    assert (held(b), fitted(b)) == (held(a), fitted(a))
    assert not a.merge(b.folder).changed


def test_a_merge_is_one_version_that_can_be_undone_and_made_again(device):
    a, b = device("a"), device("b")
    b.teach(*lesson(30, "dusk", 4), expert="dusk")
    before = held(a), fitted(a)
    merged = a.merge(packed(b))
    assert (merged.version, merged.images, merged.added, merged.joined) == (2, 30, ("dusk",), ())
    assert fitted(a)["day"] == before[1]["day"]
    a.undo()
    assert (held(a), fitted(a)) == before
    assert a.merge(packed(b)).images == 30


@pytest.mark.parametrize("what", ["image", "class", "expert", "class of an expert"])
def test_what_was_forgotten_comes_back_only_when_asked(device, photos, what):
    a, b = device("a"), device("b")
    images, labels = lesson(40, "dusk", 3)
    b.teach(images[:28], labels[:28], expert="dusk")
    a.merge(b.folder)
    b.teach(images[28:], labels[28:], expert="dusk")
    target, missing = {
        "image": ({"image": next(photos.glob("good/*"))}, 1),
        "class": ({"label": "rusty"}, 20),
        "expert": ({"expert": "dusk"}, 40),
        "class of an expert": ({"expert": "dusk", "label": "rusty"}, 10),
    }[what]
    a.forget(**target)
    a.rename("bright", expert="day")
    a.undo()  # the version is now a copy of the one that forgot
    assert not b.merge(a.folder).changed
    assert a.merge(packed(b)).forgotten == missing
    assert len(held(a)) == 80 - missing
    assert not a.merge(packed(b)).changed
    a.merge(packed(b), revive=True)
    assert held(a) == held(b)


def test_a_forget_that_was_undone_keeps_nothing_out(device):
    a, b = device("a"), device("b")
    b.teach(*lesson(30, "daylight", 4))
    a.forget(label="rusty")
    a.undo()
    assert a.merge(b.folder).forgotten == 0
    assert held(a) == held(b)


def test_a_pack_holds_nothing_of_what_was_forgotten(device):
    a = device("a")
    rusty = [digest for digest, _, label in held(a) if label == "rusty"]
    a.forget(label="rusty")
    data = packed(a, images=True).read_bytes()
    assert not any(word.encode() in data for word in [*rusty, "rusty"])


def test_a_correction_and_a_new_name_win_on_either_side(device, photos):
    a, b = device("a"), device("b")
    a.teach(next(photos.glob("good/*")), "rusty")
    a.rename("split", label="cracked")
    b.teach(*lesson(40, "daylight", 3))
    files = packed(a), packed(b)
    there, here = b.merge(files[0]), a.merge(files[1])
    assert (there.corrected, there.conflicts, here.corrected, here.conflicts) == (21, (), 0, ())
    assert held(a) == held(b)
    assert a.status().classes == {"chipped": 20, "good": 19, "rusty": 21, "split": 20}


def test_correcting_the_only_image_of_a_class_does_not_rename_it(device):
    a, b = device("a"), device("b")
    gears, _ = lesson(4, classes=("gear",))
    a.teach(gears[:1], "gear")
    b.teach(gears, "Gear")
    a.teach(gears[:1], "good")
    a.merge(b.folder)
    assert a.status().classes["gear"] == 3


def test_one_image_under_two_labels_is_reported(device, tmp_path):
    a, b, c = device("a"), device("b"), device("c")
    lesson(30, "daylight", 4)[0][0].save(file := tmp_path / "part.png")
    a.teach(file, "good")
    b.teach(file, "rusty")
    said = run("merge", "a", "b", cwd=tmp_path, status=3).stderr
    assert "part.png is 'good' in this model and 'rusty' in b; kept 'good'." in said
    (conflict,) = c.merge(a.folder, b.folder).conflicts
    assert (conflict.kept, len(held(c))) == (None, 40)
    b.teach(file, "good")
    assert not a.merge(b.folder).conflicts


def test_approval_holds_a_merge_and_a_held_version_does_not_travel(device):
    a, b = device("a"), device("b")
    for model in (a, b):
        model.require_approval()
    b.teach(*lesson(30, "dusk", 4))
    assert not a.merge(b.folder).changed
    b.accept()
    assert a.merge(b.folder).changed
    assert list(a.panel().experts) == ["day"]
    a.accept()
    assert list(a.panel().experts) == ["day", "scene-2"]


def test_another_encoder_is_refused_and_a_new_model_takes_on_a_tuned_one(device, encoder, tmp_path, photos):
    a, new = device("a"), device("new", empty=True)
    small = Encoder(dataclasses.replace(encoder.spec, name="small", sha256="0" * 64), encoder.graph)
    with pytest.raises(budwood.ModelError, match="encoder 'fast' and this model with 'small'"):
        budwood.open(tmp_path / "small", small).merge(a.folder)
    tuned = device("tuned")
    with tuned.store.writing() as session:
        session.replace_encoder(encoder.record, graph := encoder.graph + b"\x32\x01x")  # the graph with a doc string
    with pytest.raises(budwood.ModelError, match="fine-tuned or otherwise different"):
        a.merge(tuned.folder)
    new.merge(packed(tuned))
    assert new.encoder.graph == graph


def resealed(file, change):
    with file.open("rb") as opened, zipfile.ZipFile(file) as archive:
        contents = packs.Pack(opened, "").contents
        members = {name: archive.read(name) for name in archive.namelist()[2:]}
    change(members, next(name for name in members if name.startswith("taps/")))
    with file.with_suffix(".new").open("w+b") as opened:
        packs.write_pack(opened, contents, members.items())
    return file.with_suffix(".new").read_bytes()


def test_a_bad_pack_is_refused_and_changes_nothing(device, tmp_path):
    a, b = device("a"), device("b", empty=True)
    b.teach(*lesson(4, classes=("gear",)))
    good = (file := packed(b)).read_bytes()
    narrow = packs.taps_member("", budwood.core.taps.Taps(*np.ones((2, 1, 3), np.float32)))[1]
    middle, before = len(good) // 2, a.store.file.read_bytes()
    for data, message in [
        (b"", "neither a model's folder nor a pack"),
        (before, "neither a model's folder nor a pack"),
        (good[:middle], "cut short"),
        (good[:50], "cut short"),
        (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], "checksum is wrong"),
        (good.replace(b"budwood-pack0001", b"budwood-pack0002"), "newer budwood"),
        (resealed(file, lambda members, name: members.pop(name)), "is missing"),
        (resealed(file, lambda members, name: members.update({name: b"?"})), "cannot be read"),
        (resealed(file, lambda members, name: members.update({name: narrow})), "do not fit"),
    ]:
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(budwood.InputError, match=message):
            a.merge(tmp_path / "bad")
    assert a.store.file.read_bytes() == before
    with pytest.raises(budwood.InputError, match="is not a pack"):
        a.pack(a.store.file)


def test_the_commands_carry_one_expert_to_a_model_that_does_not_exist(device, tmp_path):
    device("a").teach(*lesson(30, "dusk", 4), expert="dusk")
    assert "30 examples and no pictures" in run("pack", "a", "dusk.pack", "--expert", "Dusk", cwd=tmp_path).stdout
    assert b"JFIF" not in (tmp_path / "dusk.pack").read_bytes()
    assert "does not exist" in run("merge", "new", "dusk.pack", "missing.pack", cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "new").exists()
    assert "Added 'dusk'" in run("merge", "new", "dusk.pack", cwd=tmp_path).stdout
    assert sizes(budwood.open(tmp_path / "new")) == {"dusk": 30}
    assert {path.name for path in tmp_path.rglob("*")} == {"a", "new", "dusk.pack", "model.sqlite"}


def test_the_console_copes_without_pictures_and_a_later_pack_brings_them(device):
    a, new = device("a"), device("new", empty=True)
    new.merge(packed(a))
    with Server(new.folder) as server:
        example = server.get("/examples")["examples"][0]
        assert "Merged without" in server.http.get(example["picture"]).text
        assert len(server.get("/nearest", digest=example["digest"])) == 6
        assert new.merge(packed(a, images=True)).notes == ("Kept 40 pictures of examples that had none.",)
        assert server.http.get(example["picture"]).headers["content-type"] == "image/jpeg"


def test_an_expert_that_cannot_be_refitted_travels_whole_with_its_attachments_and_source(device):
    a, b = device("a", empty=True), device("b")
    a.teach(*lesson(30, "daylight", 4), expert="bright")
    a.teach(*lesson(30, "dusk", 4), expert="variant")
    with a.store.writing() as session:
        part, weights = expert_parts(session)["variant"], {"weights": np.arange(3.0)}
        facts = part.facts | {"source": "bright", "attachments": {"encoder": session.parts.keep(weights)}}
        session.history.begin("edit")
        session.parts.set(dataclasses.replace(part, facts=facts))
    assert b.merge(packed(a, expert="variant")).added == ("variant",)
    arrived = fitted(b)["variant"]
    assert (arrived.blob, arrived.facts["source"], sizes(b)) == (part.blob, "day", {"day": 70, "variant": 30})
    with b.store.reading() as session:
        assert session.parts.arrays(arrived, "encoder")["weights"].tolist() == [0, 1, 2]
    assert not b.merge(a.folder).changed
    b.forget(expert="variant")
    assert "forgotten here" in b.merge(a.folder).notes[0]
    assert b.merge(a.folder, revive=True).added == ("variant",)


def test_an_ear_expert_answers_without_its_pictures_and_a_newer_fit_replaces_it(device):
    a, b, quick = device("a", empty=True), device("b", empty=True), budwood.Ear(form="final", epochs=2)
    images, labels = lesson(16, classes=("good", "gear"))
    a.teach(images[:12], labels[:12], method=quick)
    shutil.copy(packed(a), old := a.folder.with_suffix(".old"))
    b.merge(old)
    assert b.predict(images) == a.predict(images)
    with pytest.raises(budwood.ModelError, match="--images"):
        b.teach(images[12:], labels[12:], expert="scene-1")
    a.teach(images[12:14], labels[12:14], expert="scene-1")
    assert b.merge(a.folder).joined == ("scene-1",)
    assert (fitted(b), held(b)) == (fitted(a), held(a))
    assert not b.merge(old).changed
    a.teach(images[14], labels[14], expert="scene-1")
    b.teach(images[15], labels[15], expert="scene-1")
    assert "cannot be joined" in b.merge(a.folder).notes[0]
