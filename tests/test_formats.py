"""A model that any release has saved opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

import budwood
from budwood.store.database import FORMAT
from tests.formats.make import contents


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_saved_model_gives_its_answers_and_goes_on_learning(format, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("formats") / f"format-{format}.zip", tmp_path)
    expected, found = json.loads((tmp_path / "expected.json").read_text()), contents(tmp_path)
    for answer, before in zip(found.pop("answers"), expected.pop("answers"), strict=True):
        assert answer[:2] == before[:2]
        assert answer[2:] == pytest.approx(before[2:], rel=0.02, abs=0.02)  # processors round differently
    assert found == expected

    model = budwood.open(tmp_path / "model")
    model.undo()
    (learned,) = model.answer({question.id: "gear" for question in model.questions()})
    assert model.status().classes["gear"] == learned.images == 1
