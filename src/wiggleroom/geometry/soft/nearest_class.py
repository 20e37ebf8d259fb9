"""Which class's soft hull is nearest to each of some points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.soft.distances import Distances
from wiggleroom.geometry.soft.hulls import SoftHulls
from wiggleroom.geometry.soft.screen import Screen, shortlist

_MOST_STEPS = 300
_TIE = 8  # times the allowance for rounding


class Queries(NamedTuple):
    points: Array
    labels: Array | None = None  # -1 for a class that the hulls lack
    left_out: Array | None = None  # for each point, a group to leave out of its own class, which must not be all of it
    classes: Array | None = None  # for each point, the classes that an earlier contest found near,
    duals: Array | None = None  # and their duals

    def take(self, rows: Array | slice) -> Queries:
        return Queries._make(None if field is None else field[rows] for field in self)


class Contest:
    """The distances from each point to the classes in its row of a table. The problems are its cells, row by row."""

    def __init__(self, hulls: SoftHulls, queries: Queries, classes: Array, duals: Array | None = None) -> None:
        self.classes = classes
        self.problems = np.arange(classes.size).reshape(classes.shape)
        groups = np.full(classes.shape, -1)
        if queries.labels is not None and queries.left_out is not None:
            groups = np.where(classes == queries.labels[:, None], queries.left_out[:, None], -1)
        points = np.repeat(queries.points, classes.shape[1], axis=0)
        self.distances = Distances.start(hulls, points, classes.ravel(), groups.ravel(), duals)
        self.upper = self.distances.upper.reshape(classes.shape)
        self.lower = self.distances.lower.reshape(classes.shape)

    @classmethod
    def settled(cls, hulls: SoftHulls, queries: Queries, screen: Screen) -> Contest:
        """One whose winners are the nearest of all classes. Each is held against all that the screen leaves open."""
        contest = cls(hulls, queries, shortlist(screen.lower))
        contest.settle()
        winners = contest.winners()
        untried = screen.lower.copy()
        rows = contest._still_open(np.arange(len(winners)), untried)
        if not len(rows):
            return contest
        while len(rows):
            contest = cls(hulls, queries.take(rows), shortlist(untried[rows], winners[rows]))
            contest.settle()
            winners[rows] = contest.winners()
            rows = contest._still_open(rows, untried)
        contest = cls(hulls, queries, shortlist(screen.lower, winners))
        contest.settle()
        return contest

    def settle(self, *, all_distances: bool = False) -> None:
        """Until each point's nearest class is known."""
        for _ in range(_MOST_STEPS):
            tie = self._tie()
            is_open = self.upper - np.maximum(self.lower, 0) > tie
            contends = self.lower - 2 * tie <= (self.upper + 2 * tie).min(axis=1, keepdims=True)
            if not all_distances:
                is_open &= contends & (contends.sum(axis=1, keepdims=True) > 1)
            if not is_open.any():
                break
            self.distances.improve(np.flatnonzero(is_open))

    def winners(self) -> Array:
        """Distances that agree to rounding tie, and then the first class has it."""
        return np.asarray(self.classes[np.arange(len(self.classes)), self.tied_for_nearest().argmax(axis=1)])

    def tied_for_nearest(self) -> Array:
        tie = self._tie()
        return np.asarray(self.upper - tie <= (self.upper + tie).min(axis=1, keepdims=True))

    def _tie(self) -> Array:
        return _TIE * self.distances.rounding.reshape(self.classes.shape)

    def _still_open(self, rows: Array, untried: Array) -> Array:
        """Strike this contest's classes from those rows of lower bounds, and keep the rows in which another may win."""
        untried[rows[:, None], self.classes] = np.inf
        return np.asarray(rows[untried[rows].min(axis=1) <= (self.upper + 2 * self._tie()).min(axis=1)])


def beats(rival: Distances, holder: Distances, chosen: Array) -> Array:
    """Whether the rival is so surely nearer that a contest, whatever its rounding, would not give it to the holder."""
    margin = 8 * _TIE * (rival.rounding[chosen] + holder.rounding[chosen])
    return np.asarray(rival.upper[chosen] + margin < holder.lower[chosen])
