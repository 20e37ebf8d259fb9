"""Which class's soft hull is nearest to each of some points."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.soft.distances import Distances, SoftHulls

_MOST_STEPS = 300
_TIE = 8  # times the allowance for rounding


class Contest:
    """The distances from some points to every class. Problem `i * classes + c` is that of point i and class c."""

    def __init__(
        self, hulls: SoftHulls, points: Array, own: Array | None = None, left_out: Array | None = None
    ) -> None:
        """Each point's class `own` is without the group `left_out`, which must not be all of it."""
        self.shape = (len(points), len(hulls.means))
        classes = np.broadcast_to(np.arange(self.shape[1]), self.shape)
        groups = np.full(self.shape, -1)
        if own is not None and left_out is not None:
            groups[np.arange(len(points)), own] = left_out
        self.distances = Distances.start(
            hulls, np.repeat(points, self.shape[1], axis=0), classes.ravel(), groups.ravel()
        )
        self.upper = self.distances.problems.upper.reshape(self.shape)
        self.lower = self.distances.problems.lower.reshape(self.shape)

    def settle(self, *, all_distances: bool = False) -> Array:
        """Each point's nearest class. Distances that agree to rounding tie, and then the first class has it."""
        for _ in range(_MOST_STEPS):
            tie = _TIE * self.distances.rounding().reshape(self.shape)
            is_open = self.upper - np.maximum(self.lower, 0) > tie
            contends = self.lower - 2 * tie <= (self.upper + 2 * tie).min(axis=1, keepdims=True)
            if not all_distances:
                is_open &= contends & (contends.sum(axis=1, keepdims=True) > 1)
            if not is_open.any():
                break
            self.distances.improve(np.flatnonzero(is_open))
        return np.asarray(self.tied_for_nearest().argmax(axis=1))

    def tied_for_nearest(self) -> Array:
        tie = _TIE * self.distances.rounding().reshape(self.shape)
        return np.asarray(self.upper - tie <= (self.upper + tie).min(axis=1, keepdims=True))


def beats(rival: Distances, holder: Distances, chosen: Array) -> Array:
    """Whether the rival is so surely nearer that a contest, whatever its rounding, would not give it to the holder."""
    margin = 8 * _TIE * (rival.rounding(chosen) + holder.rounding(chosen))
    return np.asarray(rival.problems.upper[chosen] + margin < holder.problems.lower[chosen])
