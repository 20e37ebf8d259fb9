"""The maximum flow through a graph's bipartite double cover, by Dinic's method.

Each sample has a left copy, fed with its weight, and a right copy that drains as much. An edge joins each end's left
copy to the other's right copy, with no limit. SciPy's solver cannot be interrupted, and needs the network written
out, which takes several times the memory of the graph.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import ZERO, inner, kernel
from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array


class Flow(NamedTuple):
    value: int
    reached: Array  # (2, samples): the left and the right copies that more flow could still get to


class _Network(NamedTuple):
    """The arrays of two rows are for the left and the right copies."""

    starts: Array
    neighbors: Array
    flow: Array  # beside `neighbors`: into the row's right copy, from that neighbour's left copy
    spare: Array  # of the weight
    level: Array  # -1 where a copy is out of reach, or leads nowhere
    cursor: Array  # the next place in `neighbors` to try


def maximum_flow(starts: Array, neighbors: Array, weights: Array) -> Flow:
    """The neighbours of sample i are neighbors[starts[i] : starts[i + 1]], in rising order. Edges go both ways."""
    count = len(weights)
    network = _Network(
        starts.astype(np.int64),
        neighbors.astype(np.int32, copy=False),
        flow=np.zeros(len(neighbors), np.int32),
        spare=np.array([weights, weights], np.int64),
        level=np.empty((2, count), np.int64),
        cursor=np.empty((2, count), np.int64),
    )
    scratch = np.empty(count, np.int64)
    while _find_levels(network, scratch):
        stop_if_asked()
        _block(network, scratch)
    return Flow(int(weights.sum(dtype=np.int64) - network.spare[0].sum()), network.level >= 0)


@kernel
def _find_levels(network: _Network, queue: Array) -> bool:
    """Search breadth first from the left copies with weight to spare. True if a right copy with some is reached."""
    starts, neighbors, flow, spare, level, cursor = network
    tail = 0
    for sample in range(len(queue)):
        cursor[0, sample] = cursor[1, sample] = starts[sample]
        level[0, sample] = level[1, sample] = -1
        if spare[0, sample] > 0:
            level[0, sample] = 0
            queue[tail] = sample
            tail += 1
    found = False
    head = 0
    while head < tail:
        left = queue[head]
        head += 1
        for place in range(starts[left], starts[left + 1]):
            right = neighbors[place]
            if level[1, right] >= 0:
                continue
            level[1, right] = level[0, left]
            found |= spare[1, right] > 0
            for back in range(starts[right], starts[right + 1]):
                if flow[back] > 0 and level[0, neighbors[back]] < 0:
                    level[0, neighbors[back]] = level[0, left] + 1
                    queue[tail] = neighbors[back]
                    tail += 1
    return found


@kernel
def _block(network: _Network, path: Array) -> None:
    """Send flow up the levels until no such path is left. A path lists left copies, and the cursors join them."""
    starts, neighbors, flow, spare, level, cursor = network
    for root in range(len(path)):
        path[0] = root
        depth = ZERO
        while depth >= 0 and spare[0, root] > 0:
            left = path[depth]
            if cursor[0, left] == starts[left + 1]:
                level[0, left] = -1
                depth = depth - 1
                continue
            right = neighbors[cursor[0, left]]
            back = cursor[1, right]
            if level[1, right] != depth:
                cursor[0, left] += 1
            elif spare[1, right] > 0:
                _send(network, path, depth)
                depth = ZERO
            elif back == starts[right + 1]:
                level[1, right] = -1
            elif flow[back] > 0 and level[0, neighbors[back]] == depth + 1:
                depth = depth + 1
                path[depth] = neighbors[back]
            else:
                cursor[1, right] += 1


@inner
def _send(network: _Network, path: Array, last: int) -> None:
    starts, neighbors, flow, spare, _, cursor = network
    end = neighbors[cursor[0, path[last]]]
    amount = min(spare[0, path[0]], spare[1, end])
    for step in range(last):
        amount = min(amount, flow[cursor[1, neighbors[cursor[0, path[step]]]]])
    spare[0, path[0]] -= amount
    spare[1, end] -= amount
    for step in range(last + 1):
        left = path[step]
        right = neighbors[cursor[0, left]]
        low = starts[right]
        high = starts[right + 1]
        while high - low > 1:  # Find `left` among the neighbours of `right`.
            middle = (low + high) // 2
            if neighbors[middle] <= left:
                low = middle
            else:
                high = middle
        flow[low] += amount
        if step < last:
            flow[cursor[1, right]] -= amount
