"""Predictions of the hull classifier, and the radii within which they hold."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.soft.distances import SoftHulls
from wiggleroom.geometry.soft.duels import Duels
from wiggleroom.geometry.soft.nearest_class import Contest

UNBOUNDED = (-math.inf, math.inf)
_BATCH_BYTES = 600 << 20
_LARGEST_BATCH = 160
_CONVEX_STEPS = 30
_FREE_STEPS = 30  # after those, only to find a witness
_PATIENCE = 4


class Queries(NamedTuple):
    points: Array
    labels: Array | None = None  # -1 for a class that the hulls lack
    left_out: Array | None = None  # for each point, a group to leave out of its own class

    def take(self, rows: Array | slice) -> Queries:
        return Queries._make(None if field is None else field[rows] for field in self)


class Goal(NamedTuple):
    bounds: tuple[float, float] = UNBOUNDED  # on every feature
    epsilon: float | None = None  # Stop once it is known on which side of this the radius lies.
    tolerance: float = 2e-3  # or else once the bounds agree to this share
    witnesses: bool = True  # Without, the search stops once `lower` can rise no further.


class _Batch(NamedTuple):
    start: int
    stop: int

    @property
    def cost(self) -> float:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class _Job:
    work: Callable[[SoftHulls, Queries], Arrays]
    hulls: SoftHulls
    queries: Queries

    def __call__(self, batch: _Batch) -> Arrays:
        return self.work(self.hulls, self.queries.take(slice(*batch)))


def in_batches(
    work: Callable[[SoftHulls, Queries], Arrays], hulls: SoftHulls, queries: Queries, runner: Runner
) -> Arrays:
    """What `work` gives for each query. The batches depend on the memory budget, and not on the threads."""
    count = len(queries.points)
    # Samples of one class have the same rivals, whose scores then come from fewer, larger products.
    order = np.arange(count) if queries.labels is None else np.argsort(queries.labels, kind="stable")
    each = 2 * hulls.bytes_per_query()
    most = int(np.clip(min(_BATCH_BYTES, runner.memory // 4) // each, 1, _LARGEST_BATCH))
    size = math.ceil(count / (2 * math.ceil(count / most / 2)))  # An even number, for two cores.
    found: dict[int, Arrays] = {}
    batches = [_Batch(start, min(start + size, count)) for start in range(0, count, size)]
    runner.run(
        _Job(work, hulls, queries.take(order)),
        batches,
        lambda batch, arrays: found.update({batch.start: arrays}),
        workers=runner.memory // (size * each),
    )
    return {
        name: np.concatenate([found[batch.start][name] for batch in batches])[np.argsort(order)] for name in found[0]
    }


def left_out_queries(hulls: SoftHulls, samples: Array) -> Queries:
    """Training samples, each with its group left out. One that would leave its class empty counts as of no class."""
    places = np.argsort(hulls.members)[samples]
    labels = np.searchsorted(hulls.starts, places, side="right") - 1
    is_mixed = np.minimum.reduceat(hulls.groups, hulls.starts[:-1]) < np.maximum.reduceat(
        hulls.groups, hulls.starts[:-1]
    )
    points = hulls.points[places] / hulls.unit + hulls.means[labels]
    return Queries(points, np.where(is_mixed[labels], labels, -1), np.where(is_mixed[labels], hulls.groups[places], -1))


def predicted(hulls: SoftHulls, queries: Queries) -> Arrays:
    return {"predicted": Contest(hulls, *queries).settle()}


def squared_distances(hulls: SoftHulls, queries: Queries) -> Arrays:
    """To every class. Those that tie for the least are given as equal."""
    contest = Contest(hulls, *queries)
    contest.settle(all_distances=True)
    distances = np.where(contest.tied_for_nearest(), contest.upper.min(axis=1, keepdims=True), contest.upper)
    return {"distances": distances / hulls.unit / hulls.unit}


def certified(goal: Goal, hulls: SoftHulls, queries: Queries) -> Arrays:
    """`predicted`, and `lower`, `upper` and `witness`. A wrong prediction has the radius 0, and is its own witness."""
    contest = Contest(hulls, *queries)
    winners = contest.settle()
    is_right = np.ones(len(winners), bool) if queries.labels is None else winners == queries.labels
    samples, rivals = np.nonzero(is_right[:, None] & (np.arange(contest.shape[1]) != winners[:, None]))
    duels = Duels(contest, queries.points, goal.bounds, samples, winners[samples], rivals)
    search = _Search(duels, len(winners), goal, hulls.unit)
    search.run()
    lower = np.where(is_right, search.least_by_sample(search.lower), 0) / hulls.unit
    if not goal.witnesses:
        return {"predicted": winners, "lower": lower}
    upper = np.where(is_right, search.upper, 0) / hulls.unit
    witness = np.where(is_right[:, None], search.witness, queries.points)
    return {"predicted": winners, "lower": lower, "upper": upper, "witness": witness}


class _Search:
    """Steps the duels that can still change a sample's answer."""

    def __init__(self, duels: Duels, count: int, goal: Goal, unit: float) -> None:
        self._duels = duels
        self._epsilon = None if goal.epsilon is None else goal.epsilon * unit
        self._tolerance = goal.tolerance
        self._witnesses = goal.witnesses
        self._steps = np.zeros(len(duels.samples), np.int64)
        self._stalls = np.zeros(len(duels.samples), np.int64)  # steps in a row that proved hardly any more
        self._has_crossed = np.zeros(len(duels.samples), bool)
        self.lower = duels.proved(np.arange(len(duels.samples)))  # of each duel
        self._provable = np.full(len(duels.samples), np.inf)  # No more steps could prove more.
        self.upper = np.full(count, np.inf)  # of each sample
        self.witness = np.full((count, duels.points.shape[1]), np.nan)

    def least_by_sample(self, values: Array) -> Array:
        least = np.full(len(self.upper), np.inf)
        np.minimum.at(least, self._duels.samples, values)
        return least

    def run(self) -> None:
        while len(chosen := self._worth_a_step()):
            self._step(chosen)

    def _worth_a_step(self) -> Array:
        """Of each sample's open duels, those with the least proved radii. They may spare the others their steps."""
        samples = self._duels.samples
        if self._epsilon is None:
            is_open = self.lower < self.upper[samples] * (1 - self._tolerance)
        else:
            is_open = (self.lower <= self._epsilon) & (self.upper[samples] > self._epsilon)
        provable = self.least_by_sample(self._provable)[samples]
        can_prove_more = (self._steps < _CONVEX_STEPS) & (self.lower < provable * (1 - self._tolerance))
        has_settled = self._has_crossed & (self._stalls >= _PATIENCE)
        can_find_more = self._witnesses & (self._steps < _CONVEX_STEPS + _FREE_STEPS) & ~has_settled
        is_open &= can_prove_more | can_find_more
        least = self.least_by_sample(np.where(is_open, self.lower, np.inf))
        return np.flatnonzero(is_open & (self.lower <= 1.1 * least[samples]))

    def _step(self, chosen: Array) -> None:
        duels = self._duels
        steps = self._steps[chosen]
        duels.step(chosen, self._overshoot(chosen), convex=steps < _CONVEX_STEPS)
        proved = duels.proved(chosen)
        crossed = duels.crossed(chosen)
        samples = duels.samples[chosen]
        slack = 1e-6 if self._epsilon is not None else self._tolerance / 20
        has_gained = (proved > self.lower[chosen] * (1 + slack)) | (crossed < self.upper[samples] * (1 - slack))
        self._stalls[chosen] = np.where(has_gained, 0, self._stalls[chosen] + 1)
        self.lower[chosen] = np.maximum(self.lower[chosen], proved)
        self._has_crossed[chosen] |= np.isfinite(crossed)
        self._provable[chosen] = np.minimum(self._provable[chosen], duels.provable(chosen))
        np.minimum.at(self.upper, samples, crossed)
        is_best = np.isfinite(crossed) & (crossed == self.upper[samples])
        self.witness[samples[is_best]] = duels.points[chosen[is_best]]
        # A search that the cap holds back has proved what it can, and goes on for a witness.
        is_proved = self.lower[chosen] >= self._provable[chosen] * (1 - self._tolerance)
        is_stuck = (steps < _CONVEX_STEPS) & duels.is_capped[chosen] & is_proved & (self._stalls[chosen] >= 2)
        self._steps[chosen] = np.where(is_stuck, _CONVEX_STEPS, steps + 1)
        self._stalls[chosen[is_stuck]] = 0

    def _overshoot(self, chosen: Array) -> Array:
        """It shrinks as the search settles, and grows again while no witness turns up."""
        steps = self._steps[chosen]
        finest = self._tolerance / 3 if self._epsilon is None else 1e-7
        settling = np.maximum(0.05 * 0.55**steps, finest)
        is_lost = (steps >= _CONVEX_STEPS) & ~self._has_crossed[chosen]
        free = np.where(is_lost, 0.003 * 1.25 ** (steps - _CONVEX_STEPS), self._tolerance)
        return np.where(steps < _CONVEX_STEPS, settling, free)
