"""The classes' samples, laid out for the solver."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from wiggleroom._core.memory import data_sized
from wiggleroom._core.processors import single_blas_thread
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.neighbors.components import Components

_ENOUGH_SOFTNESS = 0.01  # of a class's spread, to need no pull
_SKETCHED_SOFTNESS = 0.5  # of its spread. With less, the other directions curve the bound too much to be ignored.
_LEAST_SKETCHED = 256  # samples in a class
_DIRECTIONS = 32


@dataclass(frozen=True, eq=False)
class SoftHulls:
    """The classes' samples, in units in which they are about 1 in size."""

    points: Array  # by class, each class less its mean
    starts: Array
    members: Array  # the sample that each point is
    groups: Array  # of each point; samples of one class and group are left out together
    means: Array  # in the caller's units
    unit: float  # A length in the caller's units, times this power of two, is one in ours.
    spreads: Array  # each class's mean squared distance from its mean
    reaches: Array  # and its greatest distance
    directions: Array  # (features, few): those of most spread, in which Newton's steps are found; none if not worth it
    sketch: Array  # the points in those directions
    softness: Array

    @classmethod
    def of(cls, values: Array, scale: float, labels: Array, groups: Array | None, memory: int) -> SoftHulls:
        """Of the samples `values / scale`, with no softness yet. Every class must have a sample."""
        classes = Classes.of(labels)
        width = float(np.max(values.max(axis=0).astype(np.float64) - values.min(axis=0))) / scale
        unit = 2.0 ** -math.frexp(width)[1]
        points = data_sized(values.shape, np.float64, memory)
        means = np.empty((classes.count, values.shape[1]))
        for number, (start, stop) in enumerate(pairwise(classes.starts)):
            own = points[start:stop]
            for top in range(0, len(own), 1024):
                np.divide(values[classes.of_class(number)[top : top + 1024]], scale, own[top : top + 1024], dtype=float)
            means[number] = own.mean(axis=0)
            own -= means[number]
            own *= unit
        squares = squared_lengths(points)
        spreads = np.add.reduceat(squares, classes.starts[:-1]) / classes.sizes
        reaches = np.sqrt(np.maximum.reduceat(squares, classes.starts[:-1]))
        groups = classes.members if groups is None else groups[classes.members].astype(np.int64)
        is_worth_it = values.shape[1] > 2 * _DIRECTIONS and classes.sizes.max() >= _LEAST_SKETCHED
        leading = Components.of(points, _DIRECTIONS).directions if is_worth_it else None
        directions = np.empty((values.shape[1], 0)) if leading is None else np.linalg.qr(leading.astype(float))[0]
        sketch = data_sized((len(points), directions.shape[1]), np.float64, memory)
        with single_blas_thread():
            np.matmul(points, directions, out=sketch)
        layout = (classes.starts, classes.members, groups)
        return cls(points, *layout, means, unit, spreads, reaches, directions, sketch, np.zeros(classes.count))

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def softened(self, softness: Array | float) -> SoftHulls:
        """With this softness for each class or for all, in the caller's units of squared distance."""
        return replace(self, softness=np.broadcast_to(softness, len(self.means)) * self.unit * self.unit)

    @cached_property
    def first_pulls(self) -> Array:
        enough = _ENOUGH_SOFTNESS * np.where(self.spreads > 0, self.spreads, 1)
        return np.where(self.softness < enough, 4 * enough, 0)

    @cached_property
    def is_sketched(self) -> Array:
        is_smooth = (self.softness >= _SKETCHED_SOFTNESS * self.spreads) & (self.first_pulls == 0)
        return np.asarray(is_smooth & (self.sizes >= _LEAST_SKETCHED) & (self.sketch.size > 0))

    def rounding(self, classes: Array, lengths: Array) -> Array:
        """More than rounding can move a bound on a distance, if its target and dual are together no longer than this.

        Each bound is a few sums of products, of fewer terms than there are features and samples.
        """
        terms = self.points.shape[1] + self.sizes[classes] + 1000
        size = (lengths + self.reaches[classes]) ** 2 + self.softness[classes]
        return np.asarray(4 * np.finfo(float).eps * terms * size)


def squared_lengths(rows: Array) -> Array:
    return row_dots(rows, rows)


def row_dots(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", a, b))


def with_shifted_copies(images: Array, shifts: int) -> Array:
    """The images, and then all of them again for each move along an axis. An edge is carried on into the gap."""
    copies = [images]
    for axis in (1, 2):
        places = np.arange(images.shape[axis])
        for move in (*range(-shifts, 0), *range(1, shifts + 1)):
            copies.append(images.take(places + move, axis, mode="clip"))
    return np.concatenate(copies)
