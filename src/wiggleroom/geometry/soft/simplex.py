"""Leaf loops of the soft hulls' kernels: vector sums, and the projection on a simplex.

The projection of some values on the simplex of a given mass is what they exceed one level by.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.jit import inner, reduction
from wiggleroom._core.types import Array


@reduction
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reduction
def add(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@reduction
def combine(out: Array, base: Array, factor: float, source: Array) -> None:
    for i in range(len(out)):
        out[i] = base[i] + factor * source[i]


@reduction
def excess(values: Array, level: float, factors: Array) -> tuple[float, float, float, float]:
    """How many values lie above the level, and the sums of by how much, of its square, and of it times the factor."""
    count = 0.0
    total = 0.0
    squares = 0.0
    weighted = 0.0
    for i in range(len(values)):
        above = values[i] - level if values[i] > level else 0.0
        count += 1.0 if values[i] > level else 0.0
        total += above
        squares += above * above
        weighted += above * factors[i]
    return count, total, squares, weighted


@inner
def largest(values: Array) -> float:
    most = -np.inf
    for i in range(len(values)):
        most = values[i] if values[i] > most else most
    return most


@inner
def level_of(values: Array, mass: float, guess: float) -> float:
    """The level that the values exceed by `mass` in all."""
    level = guess
    before = -1.0
    for _ in range(100):
        count, total, _squares, _weighted = excess(values, level, values)
        if count == before:
            break
        level = level + (total - mass) / count if count else largest(values) - mass
        before = count
    return level


@inner
def least_penalty(scores: Array, softness: float, guess: float) -> float:
    """A lower bound on λ|v|² - 2v·s over the simplex. For any level τ, -2τ - Σ max(s - τ, 0)² / λ is one."""
    if not softness:
        return -2 * largest(scores)
    level = level_of(scores, softness, guess)
    return -2 * level - excess(scores, level, scores)[2] / softness
