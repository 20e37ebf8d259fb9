"""The fast hull solver, which needs only squared distances.

With δ_i the squared distance from the sample q to vertex i, and D the class's own squared distances,
(x_i - q)·(x_j - q) = (δ_i + δ_j - D_ij) / 2. For any point p of the hull, min_i (x_i - q)·(p - q) / |p - q|
bounds the hull distance from below, so a pair is dropped as soon as that passes the `cutoff`.
"""

from __future__ import annotations

import math

import numpy as np

from wiggleroom._core.jit import ZERO, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.hull.active_set import ActiveSet, dot, settle, subtract, total_weight
from wiggleroom.geometry.products.select import argmin

_SCREEN_STEPS = 12
_SCREEN_ROUNDING = 8 * _SCREEN_STEPS * 2.0**-24
SOLVED = 1e-11  # of r: well inside the 1e-9 within which a pair ties with a threshold


@reduction
def _blend(slopes: Array, keep: np.float32, shrink: np.float32, row: Array, between: Array) -> None:
    take = np.float32(1) - keep
    for i in range(len(row)):
        slopes[i] = keep * slopes[i] + take * (shrink * np.float32(row[i]) - np.float32(between[i]))


@inner
def clears(
    row: Array, gram: Array, start: int, vertex: int, cutoff: float, error: float, rounding: float, slopes: Array
) -> bool:
    """Whether a few Frank-Wolfe steps from `vertex` prove the whole class's hull farther than `cutoff`.

    That holds for every k, and costs one pass over one Gram row a step, in float32 with its error counted.
    """
    count = len(row)
    rounding += _SCREEN_ROUNDING
    shrink = np.float32(1 - 4 * rounding)
    keep = np.float32(0)
    mean = length = float(row[vertex])  # Σ w_i δ_i, and |p - q|²
    for _ in range(_SCREEN_STEPS):
        if length <= cutoff * cutoff:
            break
        _blend(slopes, keep, shrink, row, gram[start + vertex, start:])
        vertex = argmin(slopes[:count])
        own = float(row[vertex])
        slack = 5 * error + 4 * rounding * mean
        least = (slopes[vertex] + mean) / 2
        if least - slack > cutoff * math.sqrt(length + slack + 4 * rounding * own):
            return True
        least += (1 - shrink) * own / 2
        if least >= length or least >= own:
            break
        keep = np.float32((own - least) / (length - 2 * least + own))
        take = np.float64(np.float32(1) - keep)
        length = np.float64(keep) ** 2 * length + 2 * keep * take * least + take * take * own
        mean = keep * mean + take * own
    return False


@inner
def _append(active: ActiveSet, size: int, vertex: int, near: Array, between: Array, radius2: float) -> bool:
    """Extend the Cholesky factor. False if the vertex depends on the support, as far as a Gram matrix shows."""
    column = active.factor[size]
    for t in range(size):
        other = active.support[t]
        product = (near[other] + near[vertex] - between[other]) / (2 * radius2) + 1
        column[t] = (product - dot(active.factor[t], column, t)) / active.factor[t, t]
    diagonal = near[vertex] / radius2 + 1
    pivot = diagonal - dot(column, column, size)
    if not pivot > 1e-9 * diagonal:
        return False
    column[size] = math.sqrt(pivot)
    active.target[size] = (1 - dot(column, active.target, size)) / column[size]
    active.support[size] = vertex
    active.weights[size] = 0.0
    return True


@inner
def solve(
    near: Array,
    positions: Array,
    gram: Array,
    start: int,
    cutoff: float,
    error: float,
    rounding: float,
    active: ActiveSet,
    rows: Array,
    slopes: Array,
) -> tuple[int, float, float, float]:
    """Project on the hull of the class's members at `positions`, whose squared distances are `near`.

    Returns the support's size, the two bounds, and the error of the products (x_i - q)·(p - q), which are
    left in `slopes`. With inexact blocks the upper bound is only an estimate.
    """
    count = len(near)
    vertex = argmin(near)
    radius2 = near[vertex]
    farthest = 0.0
    for i in range(count):
        farthest = max(farthest, near[i])
    slack = 5 * error + (4 * rounding + 1e-15) * farthest
    size = ZERO
    lower = 0.0
    upper = np.inf
    no_basis = active.factor[:0]
    while size < len(rows) and radius2 > 4 * slack:
        between = rows[active.slots[size]]
        source = gram[start + positions[vertex], start:]
        for i in range(count):
            between[i] = source[np.uint64(positions[i])]
        if not _append(active, size, vertex, near, between, radius2):
            break
        size = settle(active, size + 1, no_basis)
        half = 0.5 / total_weight(active, size)
        mean = 0.0
        for t in range(size):
            mean += half * active.weights[t] * near[active.support[t]]
        for i in range(count):
            slopes[i] = near[i] / 2 + mean
        length = 0.0
        for t in range(size):
            subtract(slopes, half * active.weights[t], rows[active.slots[t]], count)
        for t in range(size):
            length += 2 * half * active.weights[t] * slopes[active.support[t]]
        vertex = argmin(slopes[:count])
        previous = upper
        upper = math.sqrt(max(length, 0.0))
        if length < 1e-6 * radius2:  # Squares have lost too many digits; the QR solver takes over.
            return size, 0.0, upper, slack
        lower = max(0.0, (slopes[vertex] - slack) / math.sqrt(length + slack))
        if lower > cutoff or upper >= previous or length - slopes[vertex] <= SOLVED * upper * math.sqrt(radius2):
            break
    return size, lower, upper, slack
