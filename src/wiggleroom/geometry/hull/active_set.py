"""The bookkeeping of Wolfe's minimum-norm-point method, shared by both hull solvers.

With d_i the vertices less the sample, over the distance r to the nearest one, let a_i = (d_i, 1) and
b = (0, 1). The non-negative u that minimises |Au - b| gives the hull weights u / Σu. The solvers keep a
triangular factor of the active columns, RᵀR = AᵀA, and differ only in how they get its next column.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import inner, reduction
from wiggleroom._core.types import Array


class ActiveSet(NamedTuple):
    factor: Array  # row t holds column t of R
    target: Array  # Qᵀb
    support: Array  # the active vertices, as positions among the candidates
    slots: Array  # a permutation that follows the support, for buffers that should not move
    weights: Array  # u
    trial: Array

    @classmethod
    def allocate(cls, most: int) -> ActiveSet:
        return cls(
            np.empty((most, most)),
            np.empty(most),
            np.empty(most, np.int64),
            np.arange(most),
            np.empty(most),
            np.empty(most),
        )


class Solution(NamedTuple):
    """The size of a projection's support, which the active set holds, and the bounds on its distance."""

    size: int
    lower: float
    upper: float


@reduction
def dot(a: Array, b: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@reduction
def subtract(target: Array, times: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] -= times * source[i]


@inner
def total_weight(active: ActiveSet, size: int) -> float:
    total = 0.0
    for t in range(size):
        total += active.weights[t]
    return total


@inner
def settle(active: ActiveSet, size: int, basis: Array) -> int:
    """Move to the least-squares weights, dropping vertices that reach zero on the way. Returns the new size.

    `basis` holds the rows of Qᵀ, which are rotated along, or is empty.
    """
    weights = active.weights
    trial = active.trial
    while True:
        for t in range(size):
            trial[t] = active.target[t]
        for t in range(size - 1, -1, -1):
            trial[t] /= active.factor[t, t]
            subtract(trial, trial[t], active.factor[t], t)
        step = 2.0
        leaving = size
        for t in range(size):
            if trial[t] <= 0:
                reach = weights[t] / (weights[t] - trial[t]) if weights[t] > 0 else 0.0
                if reach < step:
                    step = reach
                    leaving = t
        if leaving == size:
            for t in range(size):
                weights[t] = trial[t]
            return size
        for t in range(size):
            weights[t] += step * (trial[t] - weights[t])
        _remove(active, size, leaving, basis)
        size -= 1


@inner
def _remove(active: ActiveSet, size: int, leaving: int, basis: Array) -> None:
    """Delete a column of R and restore its shape with Givens rotations."""
    factor = active.factor
    target = active.target
    slot = active.slots[leaving]
    for t in range(leaving, size - 1):
        active.support[t] = active.support[t + 1]
        active.weights[t] = active.weights[t + 1]
        active.slots[t] = active.slots[t + 1]
        for i in range(t + 2):
            factor[t, i] = factor[t + 1, i]
    active.slots[size - 1] = slot
    for t in range(leaving, size - 1):
        length = math.hypot(factor[t, t], factor[t, t + 1])
        cos = factor[t, t] / length
        sin = factor[t, t + 1] / length
        for later in range(t, size - 1):
            a = factor[later, t]
            b = factor[later, t + 1]
            factor[later, t] = cos * a + sin * b
            factor[later, t + 1] = cos * b - sin * a
        a = target[t]
        b = target[t + 1]
        target[t] = cos * a + sin * b
        target[t + 1] = cos * b - sin * a
        if len(basis):
            first = basis[t]
            second = basis[t + 1]
            for f in range(len(first)):
                a = first[f]
                b = second[f]
                first[f] = cos * a + sin * b
                second[f] = cos * b - sin * a
