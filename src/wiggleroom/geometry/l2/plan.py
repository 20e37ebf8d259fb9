"""Cuts the L2 search into block tasks that fit a memory budget.

Classes are grouped into panels. Where several panels' Gram matrices fit at once, each pair of panels is multiplied once
and used in both directions. Otherwise the panels take turns as the target of strips of queries. The plan does not
depend on the number of threads.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.hull.outline import padded
from wiggleroom.geometry.l2.effort import Prices
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.l2.tasks import PASSING_PANELS, Panels, Task
from wiggleroom.geometry.products.points import MOST_EXACT_FEATURES, SCRATCH_BYTES

PANEL_SIZE = 2048  # Small classes are grouped up to this many samples, or half as many where memory is short.
_LARGEST_SHARED_PANEL = 8192
_LEAST_GROUP = 2
_LEAST_SCOUTED_PANELS = 4


@dataclass(frozen=True, eq=False)
class Plan:
    panels: Panels
    tasks: list[Task]  # without the scouts'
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
        return _tree_plan(values, classes, request)

    roomy = 4 * PANEL_SIZE * len(classes.members) <= memory // 4
    edges = _panel_edges(classes.sizes, PANEL_SIZE if roomy else PANEL_SIZE // 2)
    sizes = np.diff(classes.starts[edges])
    gram_bytes = sizes * (4 * sizes + [padded(size) for size in np.maximum.reduceat(classes.sizes, edges[:-1])])
    with_gram = _worth_a_gram(sizes, request.neighbors, features) & (gram_bytes <= 0.4 * memory)
    gram_bytes *= with_gram
    is_screened = bool(sizes[with_gram].sum() > sizes.sum() / 2)
    panels = Panels(classes, edges, Prices.of(classes, values, request, is_screened))
    is_among_themselves = classes.queries is classes.members
    if is_among_themselves and len(sizes) >= _LEAST_SCOUTED_PANELS:
        panels = replace(panels, are_scouted=panels.prices.scouting_pays(float(sizes @ sizes / sizes.sum())))

    largest = int(sizes.max())
    scratch_bytes = SCRATCH_BYTES + 256 * 8 * features + 512 * largest
    if is_among_themselves and largest <= _LARGEST_SHARED_PANEL:
        block_bytes = 4 * largest**2
        thread_bytes = scratch_bytes + block_bytes + 3 * largest * min(features, MOST_EXACT_FEATURES)
        room = memory - 2 * thread_bytes
        if gram_bytes.sum() <= room:
            tasks = panels.nearest_first(values)
            return Plan(panels, tasks, with_gram, len(sizes), block_bytes, int(gram_bytes.sum()), thread_bytes)
        largest_first = np.cumsum(np.sort(gram_bytes)[::-1])
        held = int(np.searchsorted(largest_first, min(room, 0.6 * memory), side="right"))
        if held - PASSING_PANELS >= _LEAST_GROUP:
            tasks = panels.in_groups(held - PASSING_PANELS)
            return Plan(panels, tasks, with_gram, held, block_bytes, int(largest_first[held - 1]), thread_bytes)

    strip_bytes = min(memory // 8, 256 << 20)
    return Plan(
        panels=panels,
        tasks=panels.one_way(),
        with_gram=with_gram,
        grams_held=2,
        strip_bytes=strip_bytes,
        shared_bytes=2 * int(gram_bytes.max()),
        thread_bytes=scratch_bytes + min(strip_bytes, 4096 * largest),
    )


def _tree_plan(values: Array, classes: Classes, request: Request) -> Plan:
    """Each class is a panel, with a tree in place of a Gram matrix."""
    panels = Panels(classes, np.arange(classes.count + 1), Prices.of(classes, values, request, is_screened=False))
    return Plan(
        panels=panels,
        tasks=panels.by_tree(),
        with_gram=np.zeros(classes.count, bool),
        grams_held=classes.count,
        strip_bytes=0,
        shared_bytes=len(classes.members) * (16 * values.shape[1] + 32),
        thread_bytes=32 << 20,
        use_tree=True,
    )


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
