import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import budwood
from budwood.sklearn import Classifier
from tests.conftest import CLASSES


def test_it_cross_validates_on_one_array(day):
    assert cross_val_score(Classifier(), np.stack(day[0]), day[1], cv=2).mean() > 0.85


def test_partial_fit_equals_fit_and_labels_keep_their_type(day):
    images, numbers = day[0], np.array([10 - 3 * CLASSES.index(label) for label in day[1]])
    whole = Classifier().fit(images[:40], numbers[:40])
    pieces = Classifier().partial_fit(images[20:40], numbers[20:40], classes=[1, 4, 7, 10, 99])
    pieces.partial_fit(images[:20], numbers[:20])
    probabilities = pieces.predict_proba(images[40:])
    assert pieces.classes_.tolist() == [1, 4, 7, 10, 99]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities[:, :4], whole.predict_proba(images[40:]), atol=1e-4)
    assert np.mean(whole.predict(images[40:]) == numbers[40:]) > 0.85


def test_fit_starts_afresh_and_a_pickle_carries_the_model(day):
    classifier = Classifier().fit(day[0][:8], ["old"] * 8).fit(day[0][:8], ["Cat", "cat"] * 4)
    assert classifier.classes_.tolist() == ["Cat", "cat"]
    assert pickle.loads(pickle.dumps(classifier)).predict(day[0][:2]).tolist() == ["Cat", "cat"]


def test_errors(day):
    with pytest.raises(NotFittedError):
        Classifier().predict(day[0][:1])
    classifier = Classifier().fit(day[0][:8], day[1][:8])
    before = classifier.predict_proba(day[0][:4])
    with pytest.raises(budwood.ImageError):
        classifier.partial_fit([day[0][9], b"junk"], ["new", "new"])
    np.testing.assert_array_equal(classifier.predict_proba(day[0][:4]), before)
