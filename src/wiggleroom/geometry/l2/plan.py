"""Cuts the L2 search into block tasks that fit a memory budget.

Classes are grouped into panels. Where all the panels' Gram matrices fit at once, each pair of panels is
multiplied once and used in both directions, nearest pairs first, so that good bounds prune the rest. Otherwise
the panels take turns as the target of strips of queries. The plan does not depend on the number of threads.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.products.points import MOST_EXACT_FEATURES, SCRATCH_BYTES

PANEL_SIZE = 1024  # Small classes are grouped up to this many samples.
_LARGEST_SHARED_PANEL = 8192
_TASK_PRODUCTS = 3e10


class Task(NamedTuple):
    start: int  # of the queries
    stop: int
    panel: int
    cost: float
    mirror: int = -1  # the panel that the queries form, if the block is to be used in both directions
    prepares: int = -1  # a panel whose Gram matrix to build ahead, so that no thread has to wait for it
    bounds: tuple[Array, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    tasks: list[Task]
    edges: Array  # panel p holds the classes from edges[p] up to edges[p + 1]
    with_gram: Array
    grams_held: int
    strip_bytes: int
    shared_bytes: int
    thread_bytes: int
    use_tree: bool = False

    def workers(self, memory: int) -> int:
        return max(1, (memory - self.shared_bytes) // self.thread_bytes)


def make_plan(values: Array, classes: Classes, request: Request, memory: int) -> Plan:
    features = values.shape[1]
    if tree.suits(classes, features, request.neighbors):
        edges = np.arange(classes.count + 1)
        tasks = _one_way(classes, edges, request, np.full(classes.count, tree.QUERIES_PER_TASK))
        held = len(classes.members) * (16 * features + 32)
        return Plan(
            [t._replace(cost=t.stop - t.start) for t in tasks],
            edges,
            edges[1:] < 0,
            classes.count,
            0,
            held,
            32 << 20,
            True,
        )

    edges = _panel_edges(classes.sizes)
    sizes = np.diff(classes.starts[edges])
    with_gram = _worth_a_gram(sizes, request.neighbors, features) & (4 * sizes**2 <= memory // 3)
    grams = 4 * sizes**2 * with_gram
    largest = int(sizes.max())
    scratch = SCRATCH_BYTES + 256 * 8 * features + 512 * largest
    shared = scratch + largest * (4 * largest + min(features, MOST_EXACT_FEATURES))
    strip = min(memory // 8, 256 << 20)
    if classes.queries is classes.members and largest <= _LARGEST_SHARED_PANEL and grams.sum() + 2 * shared <= memory:
        tasks = _both_ways(values, classes, edges, request)
        return Plan(tasks, edges, with_gram, len(sizes), 4 * largest**2, int(grams.sum()), shared)
    queries = np.clip(_TASK_PRODUCTS // (np.maximum(sizes, 1) * max(features, 64)), 64, 8192).astype(int)
    tasks = _one_way(classes, edges, request, queries)
    firsts = np.flatnonzero(np.diff([-1, *(task.panel for task in tasks)]))
    for first, following in pairwise(firsts):
        middle = (first + following) // 2
        tasks[middle] = tasks[middle]._replace(prepares=tasks[following].panel)
    return Plan(tasks, edges, with_gram, 2, strip, 2 * int(grams.max()), scratch + min(strip, 4096 * largest))


def _worth_a_gram(sizes: Array, k: int, features: int) -> Array:
    """A Gram row saves k·d operations a step, but the screen reads as many as the class has members."""
    return (sizes <= max(1024, k * features)) & (k > 0)


def _panel_edges(sizes: Array) -> Array:
    edges = [0]
    held = 0
    for number, size in enumerate(sizes):
        if held and size and held + size > PANEL_SIZE:
            edges.append(number)
            held = 0
        held += size
    return np.array([*edges, len(sizes)])


def _one_way(classes: Classes, edges: Array, request: Request, steps: Array) -> list[Task]:
    tasks = []
    labels = classes.labels[classes.queries]
    for panel, (first, last) in enumerate(pairwise(edges)):
        size = int(classes.starts[last] - classes.starts[first])
        if size == 0:
            continue
        step = int(steps[panel])
        for start, stop in _query_spans(labels, first, last, request):
            cuts = [*range(start, stop, step), stop]
            tasks += [Task(a, b, panel, (b - a) * size) for a, b in pairwise(cuts)]
    return tasks


def _query_spans(labels: Array, first: int, last: int, request: Request) -> list[tuple[int, int]]:
    """The runs of queries to measure against the panel of the classes from `first` up to `last`.

    The panel's own queries are a run of their own, so they meet the same blocks with or without the others.
    """
    start, stop = np.searchsorted(labels, [first, last]).tolist()
    inside = [(start, stop)] if _looks_within(last - first, request) else []
    if not request.others:
        return inside
    return [(0, start), *inside, (stop, len(labels))]


def _looks_within(class_count: int, request: Request) -> bool:
    """Whether a panel of this many classes is measured against itself."""
    return request.own or (request.others and class_count > 1)


def _both_ways(values: Array, classes: Classes, edges: Array, request: Request) -> list[Task]:
    spans = list(pairwise(classes.starts[edges].tolist()))
    tasks = []
    for panel, (start, stop) in enumerate(spans):
        if _looks_within(edges[panel + 1] - edges[panel], request):
            tasks.append(Task(start, stop, panel, (stop - start) ** 2))
    if not request.others:
        return tasks
    some = (classes.members[start : stop : max(1, (stop - start) // 256)] for start, stop in spans)
    centres = np.array(
        [values[rows, :: max(1, values.shape[1] // 1024)].mean(axis=0, dtype=np.float64) for rows in some]
    )
    apart = [
        (gap, a, b)
        for b, centre in enumerate(centres)
        for a, gap in enumerate(np.linalg.norm(centres[:b] - centre, axis=1))
    ]
    for _, a, b in sorted(apart):
        start, stop = spans[a]
        first, last = spans[b]
        tasks.append(Task(start, stop, b, 2 * (stop - start) * (last - first), mirror=a))
    return tasks
