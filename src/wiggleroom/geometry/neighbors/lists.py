"""Each sample's nearest samples, for the findings that are estimates anyway.

Candidates are found in float32, and then ordered by their true distances. While it is cheap, all features take part.
In larger sets the candidates come from the leading principal components, so a list may lack a true neighbour. It
hardly ever lacks one that is much nearer than the rest, which is what the lists are for.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import kernel
from wiggleroom._core.runner import Cache, Runner, Span, spans, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.neighbors.components import Components
from wiggleroom.geometry.products.points import read_only, squared_distance
from wiggleroom.geometry.products.select import collect
from wiggleroom.geometry.tree import MOST_FEATURES

_CHEAP_PRODUCTS = 1e11
_LEAST_COMPONENTS = 48
_CANDIDATES_PER_PLACE = 2
_QUERIES_PER_TASK = 4096
_TILE_QUERIES = 256
_TILE_MEMBERS = 1024
_EXTREME = 2.0**200


class NeighborLists(NamedTuple):
    """One row for each query, nearest first. Where there are too few samples, it ends in -1 and inf."""

    index: Array  # type: ignore[assignment]
    distance: Array


def nearest_lists(
    values: Array, members: Array, queries: Array, length: int, runner: Runner, components: int = _LEAST_COMPONENTS
) -> NeighborLists:
    """For the rows `queries` of `values`, the `length` nearest among the rows `members`, itself left out.

    Candidates are sought in `components` directions, and in more where that is cheap.
    """
    values, factor = _in_safe_range(values)
    width = _width(len(members), len(queries), components)
    reduced = Components.of(values, width).apply(values)
    axis = reduced[:, reduced[:: max(1, len(reduced) // 1000)].var(axis=0).argmax()]
    order = np.argsort(axis[queries], kind="stable")
    members = members[np.argsort(axis[members], kind="stable")]
    job = _Job(read_only(values), reduced, axis, members, queries[order], length, Cache())
    lists = NeighborLists(np.empty((len(queries), length), np.int32), np.empty((len(queries), length)))

    def merge(task: Span, found: Arrays) -> None:
        lists.index[order[task.start : task.stop]] = found["index"]
        lists.distance[order[task.start : task.stop]] = found["distance"] * factor

    runner.run(job, spans(len(queries), _QUERIES_PER_TASK), merge)
    return lists


def _width(members: int, queries: int, least: int) -> int:
    """Few members do not make a wide search cheap, since every query must still be copied at that width."""
    return max(least, int(_CHEAP_PRODUCTS / max(members, queries) ** 2))


def _in_safe_range(values: Array) -> tuple[Array, float]:
    """Values whose squares stay within float64's range, and the power of two by which they were divided."""
    largest = max(float(values.max()), -float(values.min())) if values.dtype == np.float64 else 1.0
    if largest == 0 or 1 / _EXTREME < largest < _EXTREME:
        return values, 1.0
    exponent = math.frexp(largest)[1] - 1
    return np.ldexp(values, -exponent), 2.0**exponent


@dataclass(frozen=True, eq=False)
class _Job:
    values: Array
    reduced: Array
    axis: Array  # one coordinate of `reduced`, by which both the members and the queries are ordered
    members: Array
    queries: Array
    length: int
    cache: Cache

    def __call__(self, task: Span) -> Arrays:
        queries = self.queries[task.start : task.stop]
        count = min(_CANDIDATES_PER_PLACE * self.length + 1, len(self.members))
        if self.reduced.shape[1] <= MOST_FEATURES:
            candidates = self._by_tree(queries, count)
        else:
            tops = range(0, len(queries), _TILE_QUERIES)
            candidates = np.concatenate([self._by_tiles(queries[top : top + _TILE_QUERIES], count) for top in tops])
        return self._ordered(queries, np.sort(self.members[candidates], axis=1))

    def _by_tree(self, queries: Array, count: int) -> Array:
        from scipy.spatial import KDTree

        tree = self.cache.get("tree", lambda: KDTree(self.reduced[self.members], balanced_tree=False))
        return np.reshape(tree.query(self.reduced[queries], count)[1], (len(queries), count))

    def _by_tiles(self, queries: Array, count: int) -> Array:
        """Takes the nearest tiles of members first, and skips a query for a tile that lies too far along the axis."""
        right = self.cache.get("members", lambda: _augmented(self.reduced[self.members], is_query=False))
        left = _augmented(self.reduced[queries], is_query=True)
        starts = np.arange(0, len(self.members), _TILE_MEMBERS)
        low = self.axis[self.members[starts]]
        high = self.axis[self.members[np.minimum(starts + _TILE_MEMBERS, len(self.members)) - 1]]
        place = self.axis[queries, None]
        gaps = np.maximum(np.maximum(low - place, place - high), 0) ** 2
        best = np.full((len(queries), count), np.finfo(np.float32).max, np.float32)
        candidates = np.zeros((len(queries), count), np.int64)
        scratch = np.empty(_TILE_MEMBERS + 1, np.int64)
        for tile in np.argsort(gaps.mean(axis=0), kind="stable"):
            stop_if_asked()
            rows = np.flatnonzero(gaps[:, tile] <= best[:, -1])
            if len(rows):
                block = left[rows] @ right[starts[tile] : starts[tile] + _TILE_MEMBERS].T
                _keep_nearest(block, rows, starts[tile], best, candidates, scratch)
        return candidates

    def _ordered(self, queries: Array, candidates: Array) -> Arrays:
        distance = np.full((len(queries), max(candidates.shape[1], self.length)), np.inf)
        _true_distances(self.values, queries, candidates, distance)
        order = np.argsort(distance, axis=1, kind="stable")[:, : self.length]
        distance = np.take_along_axis(distance, order, axis=1)
        index = np.take_along_axis(candidates, np.minimum(order, candidates.shape[1] - 1), axis=1)
        return {"index": np.where(np.isfinite(distance), index, -1).astype(np.int32), "distance": distance}


def _augmented(points: Array, *, is_query: bool) -> Array:
    """Rows whose products are squared distances: (x, |x|², 1) · (-2y, 1, |y|²)."""
    lengths = np.square(points).sum(axis=1, keepdims=True)
    ones = np.ones_like(lengths)
    return np.hstack([points, lengths, ones] if is_query else [-2 * points, ones, lengths])


@kernel
def _keep_nearest(block: Array, rows: Array, first: int, best: Array, candidates: Array, scratch: Array) -> None:
    """Insert each row's small entries into that query's sorted list."""
    last = best.shape[1] - 1
    for i in range(len(rows)):
        entries = block[i]
        distances = best[rows[i]]
        members = candidates[rows[i]]
        for found in range(collect(entries, np.float64(distances[last]), scratch)):
            distance = entries[scratch[found]]
            if distance < distances[last]:
                place = last
                while place > 0 and distances[place - 1] > distance:
                    distances[place] = distances[place - 1]
                    members[place] = members[place - 1]
                    place -= 1
                distances[place] = distance
                members[place] = first + scratch[found]


@kernel
def _true_distances(values: Array, queries: Array, candidates: Array, out: Array) -> None:
    """A query itself, and a candidate that stands twice, keep their inf."""
    for i in range(len(queries)):
        for j in range(candidates.shape[1]):
            if candidates[i, j] != queries[i] and (j == 0 or candidates[i, j] != candidates[i, j - 1]):
                out[i, j] = math.sqrt(squared_distance(values, queries[i], candidates[i, j]))
