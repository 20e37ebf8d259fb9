"""Solved (sample, class) pairs: their bounds and sparse hull weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array

CERTIFIED = 1e-6  # The bounds of a converged pair agree to this share of r.
TIED = 1e-9  # Within this share of r, a pair ties with a threshold and is not critical.


class Pairs(NamedTuple):
    sample: Array
    hull_class: Array
    neighbor: Array  # the class's nearest sample
    radius: Array  # r: the distance to it
    distance: Array  # r': the upper bound, which the weights attain
    lower_bound: Array
    size: Array  # how many of `vertices` and `weights`, in order, belong to each pair
    vertices: Array
    weights: Array

    @classmethod
    def allocate(cls, pairs: int, entries: int) -> Pairs:
        sample, hull_class, neighbor, size = np.empty((4, pairs), np.int64)
        radius, distance, lower_bound = np.empty((3, pairs))
        vertices = np.empty(entries, np.int32)
        weights = np.empty(entries)
        return cls(sample, hull_class, neighbor, radius, distance, lower_bound, size, vertices, weights)

    @classmethod
    def join(cls, parts: Sequence[Pairs]) -> Pairs:
        by_field = zip(cls.allocate(0, 0), *parts, strict=True)
        return cls._make(np.concatenate(arrays) for arrays in by_field)

    def take(self, chosen: Array) -> Pairs:
        """The pairs at these positions, in this order."""
        size = self.size[chosen]
        in_use = chosen.max(initial=-1) + 1  # Sizes beyond may not have been written yet.
        old_starts = np.cumsum(self.size[:in_use])[chosen] - size
        new_starts = np.cumsum(size) - size
        entries = np.repeat(old_starts - new_starts, size) + np.arange(size.sum())
        per_pair = [array[chosen] for array in self[:-2]]
        return Pairs._make([*per_pair, self.vertices[entries], self.weights[entries]])

    def scaled(self, factor: float) -> Pairs:
        return self._replace(
            radius=self.radius * factor, distance=self.distance * factor, lower_bound=self.lower_bound * factor
        )

    def closer_than(self, threshold: Array | float) -> Array:
        return np.asarray(self.distance < threshold - TIED * self.radius)

    def locally_critical(self) -> Array:
        return self.closer_than(self.radius / 2)

    def unconverged(self) -> Array:
        return np.asarray(self.distance - self.lower_bound > CERTIFIED * self.radius)

    def nearest(self, best: Array) -> Array:
        """Which pairs attain their sample's least hull distance, `best[sample]`, up to rounding."""
        return np.asarray(self.distance <= best[self.sample] * (1 + TIED))

    def first_nearest(self, best: Array) -> Array:
        """Among ordered pairs, the position of each sample's nearest hull; on a tie, that of the lower class."""
        nearest = np.flatnonzero(self.nearest(best))
        _, first = np.unique(self.sample[nearest], return_index=True)
        return np.asarray(nearest[first])

    def worth_keeping(self, best: Array) -> Pairs:
        """The critical pairs, the nearest hulls, and the unconverged pairs that might be either."""
        undecided = self.unconverged() & (self.lower_bound <= np.maximum(best[self.sample], self.radius / 2))
        return self.take(np.flatnonzero(self.locally_critical() | self.nearest(best) | undecided))

    def points(self, values: Array) -> Array:
        """The projections, as float64 rows."""
        out = np.empty((len(self.size), values.shape[1]))
        for row, stop, size in zip(out, np.cumsum(self.size), self.size, strict=True):
            corners = values[self.vertices[stop - size : stop]].astype(np.float64)
            row[:] = corners[0] + self.weights[stop - size : stop] @ (corners - corners[0])
        return out
