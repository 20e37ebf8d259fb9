"""The nearest-neighbour classifier in steps."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes
from wiggleroom.perception import coherence
from wiggleroom.perception.laws import plain
from wiggleroom.perception.observer import Observer, Phi
from wiggleroom.perception.search import Steps, nearest_steps, stored


class _Match(NamedTuple):
    """For each image, its nearest training image."""

    steps: Array
    label: Array  # as a position in `classes_`


class NearestInSteps:
    """Labels an image like the training image that is the fewest steps away. It follows scikit-learn's protocol.

    After `fit`, `margin_` is the training set's conceptual margin, and `order_` the largest n for which this
    classifier, or any other, is in G_n; it is None if there are conflicting duplicates.
    """

    def __init__(self, observer: str | Observer | Phi = "weber", *, threads: int | None = None) -> None:
        self.observer = observer
        self.threads = threads

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Keep the training images and their labels, and measure their conceptual margin."""
        values, scale = stored(X)
        y = np.asarray(y)
        if y.shape != (len(values),):
            raise InputError(f"Got {counted(len(values), 'image')} but labels of shape {y.shape}.")
        self._observer = Observer.parse(self.observer)
        self._values = values.copy()
        self._scale = scale
        self.classes_, self._labels = np.unique(y, return_inverse=True)
        self.n_features_in_ = values.shape[1]
        found = self._search(values, scale, Classes.of(self._labels))
        self.margin_ = plain(float(found.number.min()))
        self.order_ = coherence.largest_order(self.margin_)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """For each image, the label of the training image that is the fewest steps away."""
        labels = self._nearest(X).label
        return np.asarray(self.classes_[labels])

    def certified_depth(self, X: ArrayLike) -> Array:
        """For each image, a number of steps within which the prediction provably stays the same."""
        nearest = self._nearest(X)
        rival = self._nearest(X, unlike=nearest.label)
        with np.errstate(invalid="ignore"):
            depth = np.floor((rival.steps - nearest.steps - 1) / 2)
        return np.asarray(np.fmax(depth, 0))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The accuracy."""
        return coherence.testing_accuracy(self.predict(X), y)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The constructor's arguments, by name."""
        return {"observer": self.observer, "threads": self.threads}

    def set_params(self, **params: object) -> Self:
        """Change the constructor's arguments, for the next `fit`."""
        unknown = set(params) - set(self.get_params())
        if unknown:
            raise InputError(f"NearestInSteps has no parameter {unknown.pop()!r}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> object:
        """Only scikit-learn calls this, so it is installed whenever this runs."""
        from importlib import import_module

        utils = import_module("sklearn.utils")
        return utils.Tags("classifier", utils.TargetTags(required=True), classifier_tags=utils.ClassifierTags())

    def _search(self, values: Array, scale: float, classes: Classes) -> Steps:
        return nearest_steps(values, scale, classes, self._observer, Runner(thread_count(self.threads)))

    def _nearest(self, X: ArrayLike, unlike: Array | None = None) -> _Match:
        """The steps to the nearest training image, outside the class `unlike` if given, and its class."""
        if not hasattr(self, "classes_"):
            raise InputError("Call fit before predicting.")
        queries, scale = stored(X)
        count = len(self._values)
        if queries.shape[1] != self.n_features_in_:
            raise InputError(
                f"The images have {queries.shape[1]:,} values each, and those in fit had {self.n_features_in_:,}."
            )
        if scale == self._scale:
            values = np.concatenate([self._values, queries])
        else:
            values = np.concatenate([self._values / self._scale, queries / scale])
            scale = 1.0
        if unlike is None:
            unlike = np.full(len(queries), len(self.classes_))  # A class of their own, so every image is a candidate.
        labels = np.concatenate([self._labels, unlike])
        found = self._search(values, scale, Classes.of(labels, count))
        return _Match(found.number[count:], self._labels[found.nearest.neighbor[count:]])
