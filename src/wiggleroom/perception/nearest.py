"""The fewest steps between many images, through the Chebyshev search, and the classifier that goes by them."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.memory import data_sized
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes, Margins, Nearest
from wiggleroom.geometry.linf import chebyshev
from wiggleroom.geometry.products.points import row_chunks
from wiggleroom.perception import coherence
from wiggleroom.perception.laws import plain, steps_of
from wiggleroom.perception.observer import Observer, Phi, as_pixels


def stored(images: ArrayLike) -> tuple[Array, float]:
    """Images as flat rows, in bytes where they are 8-bit, and what to divide them by."""
    x = np.asarray(images)
    if x.ndim == 0 or not x.size:
        raise InputError("Give an array with one image along its first axis.")
    x = x.reshape(len(x), -1)
    if x.dtype == np.uint8:
        return x, 255.0
    pixels = as_pixels(x)
    levels = np.rint(pixels * 255)
    if np.array_equal(levels / 255, pixels):
        return levels.astype(np.uint8), 255.0
    return pixels, 1.0


class Seen(NamedTuple):
    """Images as the Chebyshev search takes them under an observer: bytes with a table of gaps, or φ itself."""

    values: Array
    gaps: Array | None


class Steps(NamedTuple):
    number: Array
    nearest: Nearest  # its distances are in φ, and order the samples that are equally many steps away
    margins: Margins


def seen(values: Array, scale: float, observer: Observer, memory: int) -> Seen:
    if values.dtype == np.uint8:
        levels = np.minimum(np.arange(256), values.max()) / scale
        return Seen(values, observer._gaps(levels[:, None], levels))
    if observer.lattice:
        raise InputError(f"The observer {observer.name} is on the 8-bit lattice, and needs 8-bit images.")
    phi = data_sized(values.shape, np.float64, memory)
    for chunk in row_chunks(values):
        phi[chunk] = observer._phi(values[chunk] / np.float64(scale))
    return Seen(phi, None)


def _counted(gap: Array, rows: Array, others: Array, values: Array, scale: float, observer: Observer) -> Array:
    """Steps from gaps. Those from φ's floats are counted again, exactly, where they are near a whole number."""
    steps = steps_of(gap)
    if values.dtype != np.uint8:
        with np.errstate(invalid="ignore"):
            doubtful = np.abs(gap - np.rint(gap)) < 1e-8
        for at in zip(*np.nonzero(doubtful & (rows != others)), strict=True):
            x = values[rows[at]] / np.float64(scale)
            y = values[others[at]] / np.float64(scale)
            steps[at] = observer.steps(x, y)
    return steps


def nearest_steps(
    values: Array,
    scale: float,
    classes: Classes,
    observer: Observer,
    runner: Runner,
    *,
    seeds: Array | None = None,
    own: bool = False,
) -> Steps:
    """Like `chebyshev.search`, in steps."""
    view = seen(values, scale, observer, runner.memory)
    nearest, margins = chebyshev.search(view.values, classes, runner, gaps=view.gaps, seeds=seeds, own=own)
    steps = _counted(nearest.distance, np.arange(len(values)), nearest.neighbor, values, scale, observer)
    between = _counted(margins.distance, margins.sample, margins.neighbor, values, scale, observer)
    return Steps(steps, nearest, margins._replace(distance=between))


def pairwise_steps(values: Array, scale: float, observer: Observer, runner: Runner) -> Array:
    view = seen(values, scale, observer, runner.memory)
    gap = chebyshev.pairwise(view.values, view.gaps, runner)
    rows = np.broadcast_to(np.arange(len(gap))[:, None], gap.shape)
    return _counted(gap, rows, rows.T, values, scale, observer)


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
