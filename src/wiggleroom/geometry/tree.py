"""Neighbour candidates from a KD-tree, which beats the quadratic search when there are few features."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes

MOST_FEATURES = 8
LEAST_CLASS_SIZE = 4000
QUERIES_PER_TASK = 32768
_ENTRIES = 1 << 18


def suits(classes: Classes, features: int, k: int = 1) -> bool:
    size = len(classes.members) / classes.count
    return features <= MOST_FEATURES and size >= LEAST_CLASS_SIZE and k <= max(size / 50, features)


def can_search(classes: Classes, values: Array, gaps: Array | None) -> bool:
    """Whether a tree suits, and the data has coordinates for one: no table of gaps, and no black at -inf."""
    return gaps is None and suits(classes, values.shape[1]) and bool(np.isfinite(values).all())


class Tree:
    def __init__(self, values: Array, members: Array, k: int) -> None:
        from scipy.spatial import KDTree

        # Ties go to the lower index, so only the first k copies of a point can be among anyone's k nearest.
        order = members[np.lexsort(values[members].T)]
        ordered = values[order]
        surplus = np.zeros(len(order), bool)
        surplus[k:] = (ordered[k:] == ordered[:-k]).all(axis=1)
        self._members = order[~surplus]
        self._k = k
        self._tree = KDTree(ordered[~surplus].astype(np.float64), balanced_tree=False)

    def candidates(self, points: Array, norm: float) -> Iterator[tuple[Array, Array]]:
        """Rows of `points`, and for each an ascending list with its k nearest members and all that tie."""
        waiting = np.lexsort(points.T)
        wanted = self._k + 1
        while len(waiting):
            wanted = min(wanted, len(self._members))
            again = []
            batches = min(len(waiting), -(-len(waiting) * wanted // _ENTRIES))
            for rows in np.array_split(waiting, batches):
                stop_if_asked()
                distance, index = self._tree.query(points[rows], wanted, p=norm)
                distance = np.reshape(distance, (len(rows), wanted))
                index = np.asarray(index, np.intp).reshape(len(rows), wanted)
                done = np.ones(len(rows), bool)
                if wanted < len(self._members):
                    done = distance[:, -1] > distance[:, self._k - 1] * (1 + 1e-9)
                yield rows[done], np.sort(self._members[index[done]], axis=1)
                again.append(rows[~done])
            waiting = np.concatenate(again)
            wanted = 4 * wanted
