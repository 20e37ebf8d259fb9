"""Many soft hull distances, each between an upper and a lower bound that are improved together."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from wiggleroom._core.memory import data_sized
from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.soft import newton

_ENOUGH_SOFTNESS = 0.01  # of a class's mean squared distance from its mean
_FIRST_DUAL = 0.5  # of the way from the class's mean
_INNER_ACCURACY = 0.01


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
        return cls(
            points, classes.starts, classes.members, groups, means, unit, spreads, reaches, np.zeros(classes.count)
        )

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def softened(self, softness: Array | float) -> SoftHulls:
        """With this softness for each class or for all, in the caller's units of squared distance."""
        return replace(self, softness=np.broadcast_to(softness, len(self.means)) * self.unit * self.unit)

    def for_kernels(self) -> newton.Hulls:
        enough = _ENOUGH_SOFTNESS * np.where(self.spreads > 0, self.spreads, 1)
        pull = np.where(self.softness < enough, 4 * enough, 0)
        return newton.Hulls(np.require(self.points, requirements="W"), self.starts, self.softness, pull, self.groups)

    def bytes_per_query(self) -> int:
        """For its distances to all classes."""
        return 8 * (4 * len(self.points) + 5 * self.means.size)


class Distances:
    """Problem i is the distance of one point to the class `classes[i]`, without the samples of `left_out[i]`."""

    def __init__(self, hulls: SoftHulls, problems: newton.Problems, longest: Array) -> None:
        self.hulls = hulls
        self.problems = problems
        self._longest = longest  # of the vectors whose scores went into each problem's
        self._for_kernels = hulls.for_kernels()
        largest = int(hulls.sizes.max())
        vectors = np.empty((4, hulls.points.shape[1]))
        self._scratch = newton.Scratch(np.empty((2, largest)), np.empty(largest, np.int64), vectors)

    @classmethod
    def start(cls, hulls: SoftHulls, points: Array, classes: Array, left_out: Array) -> Distances:
        """With rough bounds. Every class must keep a sample."""
        target = (points - hulls.means[classes]) * hulls.unit
        offsets, entries = _runs(hulls.sizes[classes])
        problems = newton.Problems(
            classes=classes.astype(np.int64),
            left_out=left_out.astype(np.int64),
            target=target,
            dual=np.zeros(target.shape),
            nearest=np.zeros(target.shape),
            pull=hulls.for_kernels().first_pull[classes],
            level=np.zeros(len(classes)),
            upper=np.zeros(len(classes)),
            lower=np.zeros(len(classes)),
            offsets=offsets,
            scores=np.zeros(entries),
            weights=np.zeros(entries),
            anchor=np.zeros(entries),
        )
        distances = cls(hulls, problems, np.zeros(len(classes)))
        distances._advance(np.arange(len(classes)), _FIRST_DUAL * target, first=True)
        return distances

    def copies(self, chosen: Array) -> Distances:
        """These problems as they stand, to go on with apart."""
        old = self.problems
        sizes = self.hulls.sizes[old.classes[chosen]]
        offsets, entries = _runs(sizes)
        places = np.repeat(old.offsets[chosen] - offsets, sizes) + np.arange(entries)
        anchor = old.anchor[places] if old.pull.any() else np.zeros(entries)
        runs = [old.scores[places], old.weights[places], anchor]
        problems = newton.Problems._make([*(field[chosen] for field in old[:-4]), offsets, *runs])
        return Distances(self.hulls, problems, self._longest[chosen])

    def improve(self, chosen: Array) -> None:
        """One step for these problems. Call it after moving a `target`, since the bounds are then out of date."""
        trials = np.empty((len(chosen), self.hulls.points.shape[1]))
        newton.propose(self._for_kernels, self.problems, chosen, _INNER_ACCURACY, self._scratch, trials)
        self._advance(chosen, trials, first=False)

    def rounding(self, chosen: Array | slice = slice(None)) -> Array:
        """More than rounding can have moved either bound.

        Each bound is a few sums of products, of fewer terms than there are features and samples, between vectors no
        longer than those below. The scores also carry the rounding of the steps so far.
        """
        problems = self.problems
        classes = problems.classes[chosen]
        length = np.sqrt(squared_lengths(problems.target[chosen])) + self.hulls.reaches[classes] + self._longest[chosen]
        terms = self.hulls.points.shape[1] + self.hulls.sizes[classes] + 1000
        return np.asarray(4 * np.finfo(float).eps * terms * (length**2 + self.hulls.softness[classes]))

    def _advance(self, chosen: Array, trials: Array, *, first: bool) -> None:
        self._longest[chosen] = np.maximum(self._longest[chosen], np.sqrt(squared_lengths(trials)))
        classes = self.problems.classes[chosen]
        order = np.argsort(classes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1) if len(order) else ():
            stop_if_asked()
            start, stop = self.hulls.starts[classes[rows[0]] :][:2]
            own = trials[rows]
            ahead = own @ self.hulls.points[start:stop].T
            newton.advance(self._for_kernels, self.problems, chosen[rows], own, ahead, first, self._scratch)


def squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _runs(sizes: Array) -> tuple[Array, int]:
    return np.cumsum(sizes) - sizes, int(sizes.sum())
