"""The conflict graph: pairs of differently labelled samples within a distance of each other.

Every edge is counted. If there are more than the budget holds, those with the lowest priority are kept. The
priority is a hash of the pair times its ends' smaller degree, so sparsely joined samples, which matter most to
a matching, keep their edges.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Cache, Runner, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.linf import sieve
from wiggleroom.geometry.linf.codes import encode
from wiggleroom.geometry.products.points import Points
from wiggleroom.geometry.products.select import TIE

_BYTES_PER_EDGE = 320  # Each thread may hold as many edges as are kept in the end.
_BYTES_PER_KEPT_EDGE = 64  # at the peak of one `_Kept`
_BYTES_PER_TILE_PAIR = 160
_MOST_EDGES = 12_000_000
_ROWS = 1024
_COLUMNS = 4096


class Reach(NamedTuple):
    """How close two samples must be to conflict."""

    norm: float  # 2 or inf
    distance: Fraction | float  # inclusive, between `values`
    gaps: Array | None = None  # for inf: a table of distances between byte values


class Graph(NamedTuple):
    edges: Array  # (2, kept), in no fixed order
    total: int  # of the whole graph

    @property
    def complete(self) -> bool:
        return bool(self.total == self.edges.shape[1])


class Task(NamedTuple):
    start: int  # positions among the members; rows are joined to the columns of later classes
    stop: int
    left: int
    right: int
    cost: float
    priority: float = np.inf  # edges from here on would not be kept


def edge_room(memory: int) -> int:
    """The number of edges that a memory budget holds."""
    return min(memory // _BYTES_PER_EDGE, _MOST_EDGES)


def conflict_graph(values: Array, labels: Array, reach: Reach, runner: Runner) -> Graph:
    classes = Classes.of(labels)
    use_tree = tree.can_search(classes, values, reach.gaps)
    tile = int(np.clip(math.isqrt(runner.memory // 2048), 128, 1024))
    job = _Job(values, classes, reach, use_tree, tile, runner.memory)
    kept = _Kept(edge_room(runner.memory))
    tasks = _tasks(classes, use_tree)
    most_held = min(kept.room, int(max((task.cost for task in tasks), default=0)))
    thread_bytes = _BYTES_PER_TILE_PAIR * tile**2 + _BYTES_PER_KEPT_EDGE * most_held
    runner.step(f"{kept.room}-edges-{tile}").run(
        job,
        tasks,
        lambda _, found: kept.add(found["edges"], found["priority"], int(found["count"])),
        hint=lambda task: task._replace(priority=kept.threshold),
        workers=runner.memory * 3 // 5 // thread_bytes,  # The rest is for the merged edges and a copy of the data.
    )
    return Graph(kept.arrays()["edges"], kept.count)


def _tasks(classes: Classes, use_tree: bool) -> list[Task]:
    count = len(classes.members)
    step = tree.QUERIES_PER_TASK if use_tree else _ROWS
    tasks = []
    for start in range(0, count, step):
        stop = min(count, start + step)
        first = int(_next_class_start(classes, start))
        if use_tree:  # Each class has a tree of its own.
            cuts = np.unique(classes.starts[classes.starts >= first]).tolist()
        else:
            cuts = [*range(first, count, _COLUMNS), count]
        for left, right in pairwise(cuts):
            tasks.append(Task(start, stop, left, right, cost=(stop - start) * (right - left)))
    return tasks


def _next_class_start(classes: Classes, positions: Array | int) -> Array:
    """For positions among the members, where the classes after each one's own begin."""
    labels = classes.labels[classes.members[positions]]
    return np.asarray(classes.starts[labels + 1])


def _priority(rows: Array, columns: Array) -> Array:
    """For each edge, a hash in [0, 1) times the smaller degree of its ends among these edges."""
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    mixed = (rows << 32 | columns).astype(np.uint64) * multiplier
    mixed = (mixed ^ mixed >> np.uint64(32)) * multiplier
    return np.asarray(mixed * 2.0**-64 * np.minimum(_degrees(rows), _degrees(columns)))


def _degrees(ends: Array) -> Array:
    offsets = ends - ends.min()
    return np.asarray(np.bincount(offsets)[offsets])


class _Kept:
    """Counts edges, and holds those of the lowest priority."""

    def __init__(self, room: int, threshold: float = np.inf) -> None:
        self.room = room
        self.threshold = threshold
        self.count = 0
        self._held = 0
        self._edges = [np.empty((2, 0), np.int32)]
        self._priority = [np.empty(0)]

    def add(self, edges: Array, priority: Array, count: int) -> None:
        wanted = priority < self.threshold
        self._edges.append(edges[:, wanted])
        self._priority.append(priority[wanted])
        self.count += count
        self._held += len(self._priority[-1])
        if self._held > 1.25 * self.room:
            self.arrays()

    def arrays(self) -> Arrays:
        self._edges = [np.concatenate(self._edges, axis=1)]
        self._priority = [np.concatenate(self._priority)]
        if self._held > self.room:
            self.threshold = float(np.partition(self._priority[0], self.room)[self.room])
            wanted = self._priority[0] < self.threshold
            self._edges = [self._edges[0].compress(wanted, axis=1)]
            self._priority = [self._priority[0][wanted]]
            self._held = len(self._priority[0])
        return {"edges": self._edges[0], "priority": self._priority[0], "count": np.array(self.count)}


@dataclass(frozen=True, eq=False)
class _Job:
    values: Array
    classes: Classes
    reach: Reach
    use_tree: bool
    tile: int
    memory: int
    cache: Cache = field(default_factory=Cache)

    def __call__(self, task: Task) -> Arrays:
        kept = _Kept(edge_room(self.memory), task.priority)
        batches = self._by_tree(task) if self.use_tree else self._by_tiles(task)
        for rows, columns in batches:
            stop_if_asked()
            if len(rows):
                edges = self.classes.members[np.stack([rows, columns])].astype(np.int32)
                kept.add(edges, _priority(rows, columns), len(rows))
        return kept.arrays()

    def _by_tiles(self, task: Task) -> Iterator[tuple[Array, Array]]:
        find = self._l2 if self.reach.norm == 2 else self._chebyshev
        for top in range(task.start, task.stop, self.tile):
            rows = np.arange(top, min(top + self.tile, task.stop))
            sieves = sieve.Sieves.allocate(len(rows), self.values.shape[1])
            first = max(task.left, int(_next_class_start(self.classes, top)))
            for left in range(first, task.right, self.tile):
                yield find(rows, left, min(left + self.tile, task.right), sieves)

    def _l2(self, rows: Array, left: int, right: int, _: sieve.Sieves) -> tuple[Array, Array]:
        points: Points = self.cache.get("points", lambda: Points.of(self.values, self.memory))
        queries = self.classes.members[rows]
        members = self.classes.members[left:right]
        block = points.block(queries, members)[: len(rows), : right - left]
        exact = (Fraction(self.reach.distance) / Fraction(points.factor) * Fraction(points.unit)) ** 2
        limit = float(min(exact, Fraction(2**31 - 1)))
        if not points.rounding:
            i, j = np.nonzero(block <= min(math.floor(exact), 2**31 - 1))
        else:
            norms = np.array([np.square((points.values[i] - points.centre) * points.unit).sum() for i in queries])
            error = points.rounding * (3 * (norms + 1e-25) + 2 * limit)
            i, j = np.nonzero(block <= (limit + error).astype(np.float32)[:, None])
            doubtful = np.flatnonzero(block[i, j] > limit - error[i])
            outside = np.zeros(len(i), bool)
            for some in np.array_split(doubtful, 1 + len(doubtful) * len(points.centre) // self.tile**2):
                differences = points.values[queries[i[some]]].astype(np.float64) - points.values[members[j[some]]]
                outside[some] = ((differences * points.unit) ** 2).sum(axis=1) > limit * (1 + TIE)
            i = i[~outside]
            j = j[~outside]
        later = left + j >= _next_class_start(self.classes, rows)[i]
        return rows[i[later]], left + j[later]

    def _chebyshev(self, rows: Array, left: int, right: int, sieves: sieve.Sieves) -> tuple[Array, Array]:
        members = self.classes.members
        codes = self.cache.get("codes", lambda: encode(self.values, self.reach.gaps, members, self.memory))
        out = np.empty((2, len(rows) * (right - left)), np.int32)
        starts = np.clip(_next_class_start(self.classes, rows), left, right)
        count = sieve.within(codes, members, members[rows], starts, right, self._inclusive(), sieves, out)
        return rows[out[0, :count]], out[1, :count].astype(np.int64)

    def _inclusive(self) -> float:
        """A typed distance allows for the rounding of real data: 0.4 - 0.1 is within 0.3."""
        distance = self.reach.distance
        return float(distance) * (1 + TIE) if isinstance(distance, Fraction) else distance

    def _by_tree(self, task: Task) -> Iterator[tuple[Array, Array]]:
        from scipy.spatial import KDTree

        members = self.classes.members
        radius = self._inclusive()
        norm = self.reach.norm
        target = self.cache.get(task.left, lambda: KDTree(self.values[members[task.left : task.right]]))
        rows = np.arange(task.start, task.stop)
        rows = rows[_next_class_start(self.classes, rows) <= task.left]
        points = self.values[members[rows]]
        counts = np.asarray(target.query_ball_point(points, radius, p=norm, return_length=True))
        rows = rows[counts > 0]
        counts = counts[counts > 0]
        if not len(rows):
            return
        batch_numbers = counts.cumsum() // self.tile**2
        cuts = np.flatnonzero(np.diff(batch_numbers)) + 1
        for some in np.split(rows, cuts):
            source = KDTree(self.values[members[some]])
            found = source.sparse_distance_matrix(target, radius, p=norm, output_type="ndarray")
            yield some[found["i"]], task.left + found["j"]
