"""The closed form that turns bounds on two distances into a proved radius.

Let x be nearest to class a, and let z = x + y. Weights of a bound D_a(z) from above, and a vector u of a rival b
bounds D_b(z) from below. Together they give D_b(z) - D_a(z) ≥ lead - 2y·slope - |y|² for every y. So wherever b is
at least as near as a, and for any μ in [0, 1),

    |y|² ≥ |y|² + μ(lead - 2y·slope - |y|²),

and the right side separates by feature. Within the bounds it is least at y = clip(t·slope), with t = μ / (1 - μ).
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.jit import kernel, reduction
from wiggleroom._core.types import Array

_LARGEST_T = 1e6


@reduction
def _clipped(direction: Array, factor: float, low: Array, high: Array) -> tuple[float, float]:
    """y·direction and |y|², for y = clip(factor × direction)."""
    along = 0.0
    squares = 0.0
    for f in range(len(direction)):
        y = min(max(factor * direction[f], low[f]), high[f])
        along += y * direction[f]
        squares += y * y
    return along, squares


@kernel
def factors_reaching(directions: Array, goals: Array, curvature: float, low: Array, high: Array, out: Array) -> None:
    """The t at which y = clip(t × direction) has 2y·direction + curvature × |y|² = goal, found by halving."""
    for i in range(len(goals)):
        least = 1e-12
        most = _LARGEST_T
        for _ in range(32):
            middle = np.sqrt(least * most)
            along, squares = _clipped(directions[i], middle, low[i], high[i])
            if 2 * along + curvature * squares < goals[i]:
                least = middle
            else:
                most = middle
        out[i] = most


def proved_radii(leads: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The radii, and their μ. `low` and `high` bound each feature of y. The leads must already allow for rounding."""
    t = np.empty(len(leads))
    factors_reaching(slopes, leads, 1.0, low, high, t)
    y = np.clip(t[:, None] * slopes, low, high)
    squares = np.einsum("ij,ij->i", y, y)
    along = np.einsum("ij,ij->i", y, slopes)
    least = (squares + t * (leads - 2 * along)) / (1 + t)
    return np.asarray(np.sqrt(np.maximum(least, 0)) * (1 - 1e-12)), t / (1 + t)
