"""Which duels to step, and for how long, to bound each sample's radius."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.soft.duels import Duels

UNBOUNDED = (-math.inf, math.inf)
_CONVEX_STEPS = 30
_FREE_STEPS = 30  # after those, only to find a witness
_PATIENCE = 4
_CLOSE = 1.1


class Goal(NamedTuple):
    bounds: tuple[float, float] = UNBOUNDED  # on every feature
    epsilon: float | None = None  # Stop once it is known on which side of this the radius lies.
    tolerance: float = 2e-3  # or else once the bounds agree to this share
    witnesses: bool = True  # Without, the search stops once `lower` can rise no further.


class Radii:
    """What the duels so far have shown of each sample's radius, in the hulls' units."""

    def __init__(self, goal: Goal, unit: float, shape: tuple[int, ...]) -> None:
        self.goal = goal
        self._epsilon = None if goal.epsilon is None else goal.epsilon * unit
        self.lower = np.full(shape[0], np.inf)  # the least that a duel has ended with
        self.upper = np.full(shape[0], np.inf)
        self.witness = np.full(shape, np.nan)

    def matter(self, proved: Array, samples: Array) -> Array:
        """Whether a rival against which so much is proved could still change its sample's answer."""
        if not self.goal.witnesses:
            return np.asarray(proved < self.lower[samples])
        if self._epsilon is None:
            return np.asarray(proved < self.upper[samples] * (1 - self.goal.tolerance))
        return np.asarray((proved <= self._epsilon) & (self.upper[samples] > self._epsilon))

    def search(self, duels: Duels, samples: Array, proved: Array) -> None:
        _Search(self, duels, samples, proved).run()


class _Search:
    def __init__(self, radii: Radii, duels: Duels, samples: Array, proved: Array) -> None:
        self._radii = radii
        self._goal = radii.goal
        self._duels = duels
        self._samples = samples
        self._steps = np.zeros(len(samples), np.int64)
        self._stalls = np.zeros(len(samples), np.int64)  # steps in a row that gained hardly anything
        self._has_crossed = np.zeros(len(samples), bool)
        self._is_spent = np.zeros(len(samples), bool)
        self._lower = np.maximum(proved, duels.proved(np.arange(len(samples))))

    def run(self) -> None:
        while len(chosen := self._worth_a_step()):
            self._step(chosen)
        np.minimum.at(self._radii.lower, self._samples, self._lower)

    def _worth_a_step(self) -> Array:
        """Of each sample's open duels, those with the least proved radii. They may spare the others their steps."""
        is_open = self._radii.matter(self._lower, self._samples) & ~self._is_spent
        least = np.full(len(self._radii.lower), np.inf)
        np.minimum.at(least, self._samples[is_open], self._lower[is_open])
        return np.flatnonzero(is_open & (self._lower <= _CLOSE * least[self._samples]))

    def _step(self, chosen: Array) -> None:
        steps = self._steps[chosen]
        before = self._lower[chosen]
        self._duels.step(chosen, self._overshoot(chosen), convex=steps < _CONVEX_STEPS)
        self._steps[chosen] += 1
        self._lower[chosen] = lower = np.maximum(before, self._duels.proved(chosen))
        is_proved = (lower >= self._duels.provable(chosen) * (1 - self._goal.tolerance)) | (steps + 1 >= _CONVEX_STEPS)
        if self._goal.witnesses:
            self._seek_witnesses(chosen, before, is_proved)
        else:
            self._is_spent[chosen] = is_proved
            np.minimum.at(self._radii.lower, self._samples[chosen[is_proved]], lower[is_proved])

    def _seek_witnesses(self, chosen: Array, before: Array, is_proved: Array) -> None:
        radii = self._radii
        samples = self._samples[chosen]
        crossed = self._duels.crossed(chosen)
        slack = 1e-6 if self._goal.epsilon is not None else self._goal.tolerance / 20
        has_gained = (self._lower[chosen] > before * (1 + slack)) | (crossed < radii.upper[samples] * (1 - slack))
        stalls = np.where(has_gained, 0, self._stalls[chosen] + 1)
        self._has_crossed[chosen] |= np.isfinite(crossed)
        np.minimum.at(radii.upper, samples, crossed)
        is_best = np.isfinite(crossed) & (crossed == radii.upper[samples])
        radii.witness[samples[is_best]] = self._duels.points[chosen[is_best]]
        # A search that the cap holds back has proved what it can, and goes on for a witness.
        is_stuck = (self._steps[chosen] <= _CONVEX_STEPS) & self._duels.is_capped[chosen] & is_proved & (stalls >= 2)
        self._steps[chosen[is_stuck]] = _CONVEX_STEPS
        self._stalls[chosen] = np.where(is_stuck, 0, stalls)
        has_settled = is_proved & self._has_crossed[chosen] & (self._stalls[chosen] >= _PATIENCE)
        self._is_spent[chosen] = has_settled | (self._steps[chosen] >= _CONVEX_STEPS + _FREE_STEPS)

    def _overshoot(self, chosen: Array) -> Array:
        """It shrinks as the search settles, and grows again while no witness turns up."""
        tolerance = self._goal.tolerance
        if not self._goal.witnesses:
            return np.full(len(chosen), tolerance)
        steps = self._steps[chosen]
        finest = tolerance / 3 if self._goal.epsilon is None else 1e-7
        settling = np.maximum(0.05 * 0.55**steps, finest)
        is_lost = (steps >= _CONVEX_STEPS) & ~self._has_crossed[chosen]
        free = np.where(is_lost, 0.003 * 1.25 ** (steps - _CONVEX_STEPS), tolerance)
        return np.where(steps < _CONVEX_STEPS, settling, free)
