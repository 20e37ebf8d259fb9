"""Cheap lower bounds on squared L2 distances, which spare a search most pairs of samples with many features.

A sample is reduced to its coordinates in a few orthonormal directions and the length of what they leave. Two samples
are at least as far apart as those short vectors, whichever the directions are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.neighbors.components import Components
from wiggleroom.geometry.products.points import Points

_DIRECTIONS = 61  # With the length and two terms for the product, a vector has 64 numbers.
_ROUNDING = 1e-4  # of a squared length: ten times what float32 can lose in so many terms
_UNDERFLOW = 1e-25
_LEAST_MEMBERS = 4096
_FITTED_ROWS = (128, 2000)


class Sketch(NamedTuple):
    """left[i] · right[j] is at most what a block of `Points` stands for, between members i and j."""

    left: Array
    right: Array

    @classmethod
    def of(cls, points: Points, members: Array, memory: int) -> Sketch | None:
        """None where the distances themselves are cheap."""
        features = len(points.centre)
        if features <= 3 * _DIRECTIONS or len(members) <= _LEAST_MEMBERS:
            return None
        fitted = int(np.clip(memory // (64 * features), *_FITTED_ROWS))
        some = points.values[members[:: 1 + len(members) // fitted]]
        components = Components.of(some, _DIRECTIONS)
        assert components.directions is not None
        directions = np.linalg.qr(components.directions.astype(np.float64))[0]
        left = np.ones((len(members), _DIRECTIONS + 3), np.float32)
        right = np.ones_like(left)
        step = 1 + 2**17 // features
        for top in range(0, len(members), step):
            rows = slice(top, top + step)
            centred = (points.values[members[rows]] - components.centre) * points.unit
            squared = np.einsum("ij,ij->i", centred, centred)
            along = centred @ directions
            short = np.column_stack([along, np.sqrt(np.maximum(squared - np.square(along).sum(axis=1), 0))])
            left[rows, :-2] = short
            right[rows, :-2] = -2 * short
            left[rows, -2] = right[rows, -1] = squared * (1 - _ROUNDING) - _UNDERFLOW
        return cls(left, right)
