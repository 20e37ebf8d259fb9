"""Critical points: the projections of samples on nearby hulls of other classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.hull.pairs import Pairs

Index: TypeAlias = int | slice | Array | Sequence[int]
_BATCH = 256


class Projections:
    """An array that is built only as far as it is indexed. `numpy.asarray` builds all of it."""

    def __init__(self, pairs: Pairs, shape: tuple[int, ...], data: Callable[[], LabelledData]) -> None:
        self._pairs = pairs
        self._data = data
        self.shape = (len(pairs.sample), *shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: Index) -> Array:
        data = self._data()
        chosen = np.arange(len(self))[which]
        pairs = self._pairs.take(np.atleast_1d(chosen))
        pairs = pairs._replace(vertices=data.positions(pairs.vertices))
        points = pairs.points(data.features.values) / data.features.scale
        return np.asarray(points.clip(*data.features.range).reshape((*np.shape(chosen), *self.shape[1:])))

    def __iter__(self) -> Iterator[Array]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


class CriticalPoints:
    """(sample, class) pairs, ordered by sample and class. Every attribute has one entry for each pair.

    `samples` are input rows, and so are `neighbors`, their nearest samples of the `hull_classes`. `distances` is
    r', with `lower_bounds` as its certificate, and `neighbor_distances` is r. `projections[a:b]` builds those
    points, in the data's shape and scale; so does indexing the set itself.
    """

    def __init__(
        self, pairs: Pairs, labels: Array, classes: Array, shape: tuple[int, ...], data: Callable[[], LabelledData]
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
        return f"<CriticalPoints: {counted(len(self), 'pair')}>"

    def __getitem__(self, which: Index) -> Array:
        return self.projections[which]

    def weights(self, number: int) -> tuple[Array, Array]:
        """The input rows whose convex combination is one projection, and their weights."""
        pair = self._pairs.take(np.arange(len(self))[[number]])
        return pair.vertices, pair.weights


def hull_class_positions(points: CriticalPoints) -> Array:
    """Each pair's hull class, as a position among the data's classes."""
    return points._pairs.hull_class
