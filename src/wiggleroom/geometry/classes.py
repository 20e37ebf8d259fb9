"""Samples grouped by class, and the running minima that every search merges its tasks into."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array, Arrays

MOST_MARGIN_CLASSES = 2048  # Beyond this a table of all class pairs would outgrow the data.


@dataclass(frozen=True, eq=False)
class Classes:
    """Who is measured against whom. A sample labelled -1 takes no part."""

    labels: Array
    members: Array  # the samples to be found, by class and then by index
    starts: Array  # class c is members[starts[c] : starts[c + 1]]
    queries: Array  # the samples to be measured, in the same order; by default the members themselves

    @classmethod
    def of(cls, labels: Array, first_query: int | None = None) -> Classes:
        """With `first_query`, the samples from there on are measured against those before."""
        labels = np.array(labels, np.int64)
        order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        members = queries = order
        if first_query is not None:
            members = order[order < first_query]
            queries = order[order >= first_query]
        starts = np.searchsorted(labels[members], np.arange(labels.max() + 2))
        return cls(labels, members, starts, queries)

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    @property
    def keeps_margins(self) -> bool:
        return self.queries is self.members and self.count <= MOST_MARGIN_CLASSES

    def of_class(self, number: int) -> Array:
        return self.members[self.starts[number] : self.starts[number + 1]]


class Nearest(NamedTuple):
    """Each sample's least distance and the sample at that distance; inf and -1 where there is none."""

    distance: Array
    neighbor: Array

    @classmethod
    def unknown(cls, *shape: int) -> Nearest:
        return cls(np.full(shape, np.inf), np.full(shape, -1, np.int64))

    def merge(self, rows: Array, distance: Array, neighbor: Array) -> None:
        """Keep the nearer of the two, and on a tie the lower index."""
        held = self.distance[rows]
        tied = (distance == held) & (neighbor.view(np.uint64) < self.neighbor[rows].view(np.uint64))
        better = (distance < held) | tied
        self.distance[rows[better]] = distance[better]
        self.neighbor[rows[better]] = neighbor[better]

    def closest_pair(self) -> tuple[int, int]:
        known = np.flatnonzero(self.neighbor >= 0)
        first = int(known[self.distance[known].argmin()])
        return first, int(self.neighbor[first])


class Margins(NamedTuple):
    """The least distance from each class to each other, and the pair of samples that attains it."""

    distance: Array
    sample: Array
    neighbor: Array

    @classmethod
    def unknown(cls, rows: int, columns: int) -> Margins:
        distance, sample = Nearest.unknown(rows, columns)
        return cls(distance, sample, sample.copy())

    @classmethod
    def among(cls, classes: Classes) -> Margins:
        """The whole table, or an empty one where it is not kept."""
        count = classes.count if classes.keeps_margins else 0
        return cls.unknown(count, count)

    @classmethod
    def corner(cls, classes: Classes, labels: Array, columns: int) -> Margins:
        """The part that a task fills, whose queries have these sorted labels."""
        rows = int(labels[-1] - labels[0] + 1) if classes.keeps_margins else 0
        return cls.unknown(rows, columns)

    def arrays(self) -> Arrays:
        return {f"margin_{name}": array for name, array in zip(self._fields, self, strict=True)}

    def merge(self, top: int, left: int, found: Arrays) -> None:
        parts = Margins(*(found[f"margin_{name}"] for name in self._fields))
        if not self.distance.size:
            return
        height, width = parts.distance.shape
        held = Margins(*(array[top : top + height, left : left + width] for array in self))
        tied = (parts.distance == held.distance) & (parts.sample.view(np.uint64) < held.sample.view(np.uint64))
        better = (parts.distance < held.distance) | tied
        for target, source in zip(held, parts, strict=True):
            target[better] = source[better]
