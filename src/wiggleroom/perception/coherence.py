"""Accuracy and coherence, from labels and vulnerabilities however they were found."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.types import Array


def probabilities(weights: ArrayLike | None, count: int) -> Array:
    weights = np.ones(count) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (count,):
        raise InputError(
            f"There must be one weight for each of the {count:,} points, not weights of shape {weights.shape}."
        )
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("The weights must be finite, not negative, and not all zero.")
    return np.asarray(weights / weights.sum())


def failure_rate(vulnerability: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Equation 10: the least ε for which the points with vulnerability above ε weigh at most ε."""
    v = np.asarray(vulnerability, np.float64)
    if v.ndim != 1 or not (v >= 0).all():
        raise InputError("The vulnerabilities must be a list of numbers that are not negative.")
    order = np.argsort(-v, kind="stable")
    weight_so_far = probabilities(weights, len(v))[order].cumsum()
    return float(np.minimum(v[order], weight_so_far).max())


def testing_accuracy(predicted: ArrayLike, labels: ArrayLike) -> float:
    """Equation 3: the share of labelled samples that a classifier gets right."""
    predicted = np.asarray(predicted)
    labels = np.asarray(labels)
    if predicted.shape != labels.shape or not labels.size:
        raise InputError(f"Got {counted(predicted.size, 'prediction')} for {counted(labels.size, 'label')}.")
    return float(np.mean(predicted == labels))


testing_accuracy.__test__ = False  # type: ignore[attr-defined]  # Test runners collect functions named test*.


def largest_order(margin: float) -> float | None:
    """The largest n for which G_n is not empty: ⌊(ρ - 1) / 2⌋. Conflicting duplicates leave none."""
    if margin == math.inf:
        return math.inf
    return (int(margin) - 1) // 2 if margin else None


def coherence_bound(margin: float, coverage: float, n: int) -> float:
    """Corollary 1, which needs ρ ≥ 2n + 2."""
    if margin < 2 * n + 2:
        raise InputError(f"Corollary 1 needs a conceptual margin of at least 2n + 2 = {2 * n + 2}, and it is {margin}.")
    return max(0.0, 1 - coverage)


def check_levels(delta: float, epsilon: float | None) -> tuple[float, float]:
    epsilon = delta if epsilon is None else epsilon
    if not (0 <= delta <= 1 and 0 <= epsilon <= 1):
        raise InputError(f"delta and epsilon must lie in [0, 1], not {delta} and {epsilon}.")
    return delta, epsilon
