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

PANEL_SIZE = 2048  # Small classes are grouped up to this many samples, or half as many where memory is short.
_LARGEST_SHARED_PANEL = 8192
_TASK_PRODUCTS = 3e10


class Bounds(NamedTuple):
    """For each of a task's queries, what earlier tasks found."""

    reach: Array  # the least squared distance to another class
    hull: Array


class Task(NamedTuple):
    start: int  # of the queries
    stop: int
    panel: int
    cost: float
    mirror: int = -1  # the panel that the queries form, if the block is to be used in both directions
    prepares: int = -1  # a panel whose Gram matrix to build ahead, so that no thread has to wait for it
    bounds: tuple[Bounds, ...] = ()  # for each direction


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
        return _tree_plan(classes, features, request)

    roomy = 4 * PANEL_SIZE * len(classes.members) <= memory // 4
    edges = _panel_edges(classes.sizes, PANEL_SIZE if roomy else PANEL_SIZE // 2)
    sizes = np.diff(classes.starts[edges])
    with_gram = _worth_a_gram(sizes, request.neighbors, features) & (4 * sizes**2 <= memory // 3)
    gram_bytes = 4 * sizes**2 * with_gram
    largest = int(sizes.max())
    scratch_bytes = SCRATCH_BYTES + 256 * 8 * features + 512 * largest
    mirror_bytes = scratch_bytes + largest * (4 * largest + 3 * min(features, MOST_EXACT_FEATURES))
    mirrors_fit = largest <= _LARGEST_SHARED_PANEL and gram_bytes.sum() + 2 * mirror_bytes <= memory
    if classes.queries is classes.members and mirrors_fit:
        return Plan(
            tasks=_both_ways(values, classes, edges, request),
            edges=edges,
            with_gram=with_gram,
            grams_held=len(sizes),
            strip_bytes=4 * largest**2,
            shared_bytes=int(gram_bytes.sum()),
            thread_bytes=mirror_bytes,
        )

    products_per_query = np.maximum(sizes, 1) * max(features, 64)
    queries_per_task = np.clip(_TASK_PRODUCTS // products_per_query, 64, 8192).astype(int)
    tasks = _one_way(classes, edges, request, queries_per_task)
    _prepare_ahead(tasks)
    strip_bytes = min(memory // 8, 256 << 20)
    return Plan(
        tasks=tasks,
        edges=edges,
        with_gram=with_gram,
        grams_held=2,
        strip_bytes=strip_bytes,
        shared_bytes=2 * int(gram_bytes.max()),
        thread_bytes=scratch_bytes + min(strip_bytes, 4096 * largest),
    )


def _tree_plan(classes: Classes, features: int, request: Request) -> Plan:
    """Each class is a panel, with a tree in place of a Gram matrix."""
    edges = np.arange(classes.count + 1)
    tasks = _one_way(classes, edges, request, np.full(classes.count, tree.QUERIES_PER_TASK))
    return Plan(
        tasks=[task._replace(cost=task.stop - task.start) for task in tasks],
        edges=edges,
        with_gram=np.zeros(classes.count, bool),
        grams_held=classes.count,
        strip_bytes=0,
        shared_bytes=len(classes.members) * (16 * features + 32),
        thread_bytes=32 << 20,
        use_tree=True,
    )


def _prepare_ahead(tasks: list[Task]) -> None:
    """Have the middle task of each panel build the next panel's Gram matrix."""
    panels = [task.panel for task in tasks]
    firsts = np.flatnonzero(np.diff([-1, *panels]))
    for first, following in pairwise(firsts):
        middle = (first + following) // 2
        tasks[middle] = tasks[middle]._replace(prepares=panels[following])


def _worth_a_gram(sizes: Array, k: int, features: int) -> Array:
    """A Gram row saves k·d operations a step, but the screen reads as many as the class has members."""
    return (sizes <= max(1024, k * features)) & (k > 0)


def _panel_edges(sizes: Array, most: int) -> Array:
    edges = [0]
    held = 0
    for number, size in enumerate(sizes):
        if held and size and held + size > most:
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
    centres = np.array([_rough_centre(values, classes.members[start:stop]) for start, stop in spans])
    for mirror, panel in _nearest_pairs_first(centres):
        start, stop = spans[mirror]
        left, right = spans[panel]
        tasks.append(Task(start, stop, panel, 2 * (stop - start) * (right - left), mirror=mirror))
    return tasks


def _rough_centre(values: Array, members: Array) -> Array:
    """The mean of a few hundred members, in about a thousand of the features."""
    rows = members[:: max(1, len(members) // 256)]
    feature_step = max(1, values.shape[1] // 1024)
    return np.asarray(values[rows, ::feature_step].mean(axis=0, dtype=np.float64))


def _nearest_pairs_first(centres: Array) -> list[tuple[int, int]]:
    pairs = []
    for later, centre in enumerate(centres):
        distances = np.linalg.norm(centres[:later] - centre, axis=1)
        pairs += [(distance, earlier, later) for earlier, distance in enumerate(distances)]
    return [(earlier, later) for _, earlier, later in sorted(pairs)]
