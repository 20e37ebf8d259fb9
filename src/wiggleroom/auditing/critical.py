"""Critical points: the projections of samples on nearby hulls of other classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.hull.pairs import Pairs


class Projections:
    """An array that is built only as far as it is indexed. `numpy.asarray` builds all of it."""

    def __init__(self, pairs: Pairs, shape: tuple[int, ...], data: Callable[[], Dataset]) -> None:
        self._pairs = pairs
        self._data = data
        self.shape = (len(pairs.sample), *shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: Any) -> Array:
        chosen = np.arange(len(self))[which]
        data = self._data()
        pairs = self._pairs.take(np.atleast_1d(chosen))
        points = pairs._replace(vertices=np.searchsorted(data.rows, pairs.vertices)).points(data._values) / data._scale
        return np.asarray(points.clip(*data._range).reshape((*np.shape(chosen), *self.shape[1:])))

    def __iter__(self) -> Iterator[Array]:
        for start in range(0, len(self), 256):
            yield from self[start : start + 256]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class CriticalPoints:
    """(sample, class) pairs, ordered by sample and class. Every attribute has one entry for each pair.

    `samples` are input rows, and so are `neighbors`, their nearest samples of the `hull_classes`. `distances` is
    r', with `lower_bounds` as its certificate, and `neighbor_distances` is r. `projections[a:b]` builds those
    points, in the data's shape and scale; so does indexing the set itself.
    """

    def __init__(
        self, pairs: Pairs, labels: Array, classes: Array, shape: tuple[int, ...], data: Callable[[], Dataset]
    ) -> None:
        self._pairs = pairs
        self.samples = pairs.sample
        self.labels = labels[pairs.sample]
        self.hull_classes = classes[pairs.hull_class]
        self.distances = pairs.distance
        self.lower_bounds = pairs.lower_bound
        self.neighbors = pairs.neighbor
        self.neighbor_distances = pairs.radius
        self.projections = Projections(pairs, shape, data)

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        return f"<CriticalPoints: {len(self):,} pairs>"

    def __getitem__(self, which: Any) -> Array:
        return self.projections[which]

    def weights(self, number: int) -> tuple[Array, Array]:
        """The input rows whose convex combination is one projection, and their weights."""
        pair = self._pairs.take(np.arange(len(self))[[number]])
        return pair.vertices, pair.weights
