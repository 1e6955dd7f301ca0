"""budwood as a scikit-learn classifier whose samples are images."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d

from budwood.core.errors import ImageError, InputError
from budwood.core.taps import Floats
from budwood.core.values import Unreadable
from budwood.images.sources import Inputs, read_frames
from budwood.model import Model
from budwood.store.database import FILE

EXPERT = "classifier"


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`X` is a sequence of paths, bytes, Pillow images or RGB arrays, or one (n, height, width, 3) array.

    It is one expert, so `partial_fit` in any order gives what `fit` gives. The model lives in a
    temporary folder, as `model_`, and travels with the classifier when that is pickled.
    """

    def __init__(self, encoder: str = "fast") -> None:
        self.encoder = encoder

    def fit(self, X: Inputs, y: ArrayLike) -> Self:
        """Learn from these images alone."""
        for fitted in ("model_", "classes_", "names_"):
            self.__dict__.pop(fitted, None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Inputs, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add these images to what is known. New classes may come at any time, so `classes` is optional."""
        labels = column_or_1d(y, warn=True)
        every = unique_labels(labels, *(np.asarray(c) for c in (classes, vars(self).get("classes_")) if c is not None))
        # The model gets numbers for names, since it would take "Cat" and "cat" for one class.
        names: dict[Any, str] = dict(vars(self).get("names_", {}))
        for label in every.tolist():
            names.setdefault(label, str(len(names)))
        model = vars(self).get("model_") or self._open(None)
        before = model.status().version
        learned = model.teach(X, [names[label] for label in labels.tolist()], expert=EXPERT)
        if learned.skipped:  # scikit-learn has no way to report a sample that was left out
            model.undo(before)
            raise ImageError(learned.skipped[0].error)
        self.model_, self.classes_, self.names_ = model, every, names
        return self

    def predict_proba(self, X: Inputs) -> Floats:
        """Calibrated probabilities, (n, classes), in the order of `classes_`."""
        check_is_fitted(self)
        expert, rows = self.model_.panel().experts[EXPERT], []
        for seen in self.model_.encoder.see_all(read_frames(X)):
            if isinstance(seen, Unreadable):
                raise ImageError(seen.error)
            found = dict(zip(expert.classes, expert.judge(seen.taps).probabilities[0], strict=True))
            rows.append([found.get(self.names_[label], 0.0) for label in self.classes_.tolist()])
        if not rows:
            raise InputError("No images were given.")
        probabilities = np.array(rows, dtype=np.float64)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Inputs) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _open(self, saved: bytes | None) -> Model:
        folder = Path(tempfile.mkdtemp(prefix="budwood-"))
        if saved is not None:
            (folder / FILE).write_bytes(saved)
        model = Model(folder, self.encoder if saved is None else None)
        weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
        return model

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"model_": (self.model_.folder / FILE).read_bytes()} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"model_": self._open(state["model_"])} if "model_" in state else state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags
