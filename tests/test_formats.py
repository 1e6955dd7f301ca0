"""A model that any release has saved opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

import budwood
from budwood.store.database import FORMAT
from tests.formats.make import contents
from tests.formats.make_adapted import tinted


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name("formats") / f"{name}.zip", folder)
    return budwood.open(folder / "model", create=False)


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_saved_model_gives_its_answers_and_goes_on_learning(format, tmp_path):
    model = unpack(f"format-{format}", tmp_path)
    expected, found = json.loads((tmp_path / "expected.json").read_text()), contents(tmp_path)
    for answer, before in zip(found.pop("answers"), expected.pop("answers"), strict=True):
        assert answer[:2] == before[:2]
        assert answer[2:] == pytest.approx(before[2:], rel=0.02, abs=0.02)  # processors round differently
    assert found == expected

    model.undo()
    (learned,) = model.answer({question.id: "gear" for question in model.questions()})
    assert model.status().classes["gear"] == learned.images == 1


def test_saved_adapted_and_imported_experts_give_their_answers_and_go_on_learning(tmp_path):
    model = unpack("format-1-adapted", tmp_path)
    expected, found = json.loads((tmp_path / "expected.json").read_text()), contents(tmp_path)
    for answer, before in zip(found.pop("answers"), expected.pop("answers"), strict=True):
        assert answer[1] == before[1]
        assert answer[0] == before[0] or before[2] < 0.55  # far from its examples, an expert's classes tie
        assert answer[2:] == pytest.approx(before[2:], rel=0.05, abs=0.05)
    assert found == expected

    model.teach(*tinted(3, "red", 9, ["gear"]), expert="red")
    assert {expert.name: expert for expert in model.status().experts}["red"].classes["gear"] == 3


@pytest.mark.parametrize("name", ["fast", "fast-192"])
def test_a_model_from_when_fast_was_larger_opens_by_either_name(name, tmp_path):
    probes = sorted(unpack("format-1", tmp_path).folder.parent.glob("probes/*/*"))
    named, unnamed = budwood.open(tmp_path / "model", name), budwood.open(tmp_path / "model")
    assert named.encoder.spec.size == 192
    assert named.predict(probes) == unnamed.predict(probes)


def test_such_a_model_merges_into_an_empty_one_or_one_of_its_size(model, tmp_path, photos):
    older = unpack("format-1", tmp_path / "older")
    with pytest.raises(budwood.ModelError, match="encoder 'fast-192' and this model with 'fast'"):
        model.merge(older.folder)

    empty, alike = budwood.open(tmp_path / "empty"), budwood.open(tmp_path / "alike", "fast-192")
    alike.teach(photos, expert="here")
    for taker in (empty, alike):
        assert "smear" in taker.merge(older.folder).added
        assert taker.encoder.spec.size == 192
