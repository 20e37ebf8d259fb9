"""Groups of copies. A copy is much nearer to its original than to anything else."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wiggleroom._core.types import Array
from wiggleroom.geometry.neighbors.lists import NeighborLists


def copy_links(lists: NeighborLists) -> Array:
    """Pairs of samples that are copies of each other, as rows."""
    farthest = np.where(lists.index < 0, 0, lists.distance).max(axis=1, keepdims=True)
    samples, places = np.nonzero(lists.distance < 0.2 * farthest)
    return np.column_stack([samples, lists.index[samples, places]])


def linked_groups(links: Array, count: int) -> Array:
    """For each of `count` samples the first that these pairs join it to, which may be itself."""
    graph = coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), (count, count))
    group = connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(group, return_index=True)[1][group])
