"""The contract that every kind of expert meets, checked through a real model."""

import numpy as np
import pytest

import budwood
from budwood.experts import METHODS
from tests.conftest import CLASSES, parts


@pytest.fixture(scope="module", params=sorted(METHODS))
def method(request):
    return request.param


@pytest.fixture(scope="module")
def taught(method, photos, encoder, tmp_path_factory):
    model = budwood.open(tmp_path_factory.mktemp(method), encoder)
    model.teach(photos, method=method, expert="day")
    return model


def test_it_learns_the_classes(taught, day, method):
    assert taught.evaluate(*day).accuracy >= 0.8
    (expert,) = taught.status().experts
    assert (expert.method, expert.classes) == (method, dict.fromkeys(CLASSES, 10))


def test_strange_images_have_more_novelty(taught, day):
    gears, _ = parts(20, "dusk", classes=["gear"])
    familiar, strange = ([answer.novelty for answer in taught.predict(images)] for images in (day[0], gears))
    assert min(familiar) >= 0
    assert np.median(strange) > np.quantile(familiar, 0.75)


def test_a_batch_equals_its_images_one_by_one(taught, day):
    images = day[0][:8]
    for together, image in zip(taught.predict(images), images, strict=True):
        alone = taught.predict(image)
        assert (together.label, together.confidence, together.novelty) == (alone.label, alone.confidence, alone.novelty)


def test_predicting_changes_nothing_and_reopening_gives_the_same_answers(taught, day):
    file = taught.folder / "model.sqlite"
    before, pixels = file.read_bytes(), [np.array(image) for image in day[0][:8]]
    assert taught.predict(pixels) == budwood.open(taught.folder).predict(pixels)
    assert file.read_bytes() == before
    assert all((array == np.array(image)).all() for array, image in zip(pixels, day[0], strict=False))


def test_the_order_of_teaching_does_not_matter(taught, photos, method, encoder, day, tmp_path):
    files = sorted(photos.glob("*/*"), key=lambda file: file.name, reverse=True)
    other = budwood.open(tmp_path, encoder)
    for half in (files[:22], files[22:]):
        other.teach(half, [file.parent.name for file in half], method=method, expert="day")
    assert other.predict(day[0][:8]) == taught.predict(day[0][:8])


def test_growth_leaves_it_bit_for_bit_and_undo_restores_exactly(taught, method, day, dusk):
    before = taught.predict(day[0][:8])
    taught.teach(dusk[0][:24], dusk[1][:24], method=method, expert="dusk")
    assert taught.predict(day[0][:8], expert="day") == before
    taught.undo()
    assert [expert.name for expert in taught.status().experts] == ["day"]
    assert taught.predict(day[0][:8]) == before
