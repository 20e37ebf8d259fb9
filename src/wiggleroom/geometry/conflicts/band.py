"""Bounds on the best robust accuracy at every radius, from each sample's nearest other-class neighbour alone."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.jit import kernel
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Nearest


def band(nearest: Nearest, epsilons: Array) -> tuple[Array, Array]:
    """The share with no conflict, and one less the maximum matching of the nearest-neighbour edges over N."""
    count = len(nearest.distance)
    reach = 2 * epsilons * (1 + 1e-12)
    matched = np.zeros(len(epsilons), np.int64)
    _match(nearest.distance, nearest.neighbor, reach, np.zeros((3, count), np.int64), matched)
    in_conflict = np.searchsorted(np.sort(nearest.distance), reach, side="right")
    return 1 - in_conflict / count, 1 - matched / count


@kernel
def _match(distance: Array, parent: Array, reach: Array, scratch: Array, out: Array) -> None:
    """The edges form a forest, where matching each leaf to its parent, from the leaves inwards, is optimal."""
    children = scratch[0]
    order = scratch[1]
    used = scratch[2]
    placed = 0
    for sample in range(len(parent)):
        children[parent[sample]] += 1
    for leaf in range(len(parent)):
        sample = leaf
        while children[sample] == 0:
            order[placed] = sample
            children[sample] = -1
            placed = placed + 1
            sample = parent[sample]
            children[sample] -= 1
    for sample in range(len(parent)):  # The roots: pairs of mutual neighbours.
        if children[sample] > 0:
            order[placed] = sample
            placed = placed + 1
    for step in range(len(reach)):
        for sample in order:
            if distance[sample] <= reach[step] and used[sample] <= step and used[parent[sample]] <= step:
                used[sample] = used[parent[sample]] = step + 1
                out[step] += 1
