"""The fast hull solver, which needs only squared distances.

With δ_i the squared distance from the sample q to vertex i, and D the class's own squared distances,
(x_i - q)·(x_j - q) = (δ_i + δ_j - D_ij) / 2. For any point p of the hull, min_i (x_i - q)·(p - q) / |p - q|
bounds the hull distance from below, so a pair is dropped as soon as that passes the `cutoff`. These products, the
slopes, are taken in float32, and `refinement` certifies what is not dropped.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import ZERO, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.hull.active_set import ActiveSet, dot, settle, total_weight
from wiggleroom.geometry.products.lanes import lesser, prefetch
from wiggleroom.geometry.products.select import first_up_to, minimum


class Rough(NamedTuple):
    """A projection as far as a block shows it, in the block's units. The active set holds its weights."""

    size: int
    lower: float
    slack: float  # the error of the slopes
    nearest: float  # δ of the nearest vertex, by which the active set is scaled
    farthest: float


@reduction
def _extremes(near: Array) -> tuple[float, float]:
    least = near[0]
    negated = -near[0]
    for i in range(len(near)):
        least = lesser(near[i], least)
        negated = lesser(-near[i], negated)
    return least, -negated


@inner
def _append(
    active: ActiveSet, size: int, vertex: int, near: Array, positions: Array, between: Array, nearest: float
) -> bool:
    """Extend the Cholesky factor. False if the vertex depends on the support, as far as a Gram matrix shows."""
    column = active.factor[size]
    for t in range(size):
        other = active.support[t]
        if other == vertex:
            return False
        product = (near[other] + near[vertex] - between[positions[other]]) / (2 * nearest) + 1
        column[t] = (product - dot(active.factor[t], column, t)) * (1 / active.factor[t, t])
    diagonal = near[vertex] / nearest + 1
    pivot = diagonal - dot(column, column, size)
    if not pivot > 1e-9 * diagonal:
        return False
    column[size] = math.sqrt(pivot)
    active.target[size] = (1 - dot(column, active.target, size)) / column[size]
    active.support[size] = vertex
    active.weights[size] = 0.0
    return True


@inner
def _gather(between: Array, positions: Array, out: Array) -> None:
    for i in range(len(out) if len(between) > 2 * len(out) else 0):  # More lines are then on their way at once.
        prefetch(between, positions[i])
    for i in range(len(out)):
        out[i] = between[np.uint64(positions[i])]


@reduction
def _combine(near: Array, rows: Array, active: ActiveSet, size: int, weight: float, slopes: Array) -> None:
    """The slopes of the active weights, which sum to `weight`, from four of the support's rows of D at a time."""
    half = 0.5 / weight
    mean = 0.0
    for t in range(size):
        mean += half * active.weights[t] * near[active.support[t]]
    for i in range(len(slopes)):
        slopes[i] = near[i] / 2 + mean
    slots = active.slots
    for t in range(0, size - 3, 4):
        a, b, c, d = rows[slots[t]], rows[slots[t + 1]], rows[slots[t + 2]], rows[slots[t + 3]]
        of_a = np.float32(half * active.weights[t])
        of_b = np.float32(half * active.weights[t + 1])
        of_c = np.float32(half * active.weights[t + 2])
        of_d = np.float32(half * active.weights[t + 3])
        for i in range(len(slopes)):
            slopes[i] -= of_a * a[i] + of_b * b[i] + of_c * c[i] + of_d * d[i]
    for t in range(size - size % 4, size):
        a = rows[slots[t]]
        of_a = np.float32(half * active.weights[t])
        for i in range(len(slopes)):
            slopes[i] -= of_a * a[i]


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
) -> Rough:
    """Project on the hull of the class's members at `positions`, whose squared distances are `near`."""
    nearest, farthest = _extremes(near)
    vertex = first_up_to(near, nearest)
    slack = block_slack = 5 * error + 4 * rounding * farthest
    size = ZERO
    lower = 0.0
    weight = 0.0  # Σu = 1 / (1 + |p - q|² / nearest), which grows with every step that gains anything
    no_basis = active.factor[:0]
    while size < len(rows) and nearest > 4 * block_slack:
        between = gram[start + positions[vertex], start:]
        _gather(between, positions, rows[active.slots[size], : len(near)])
        if not _append(active, size, vertex, near, positions, between, nearest):
            break
        size = settle(active, size + 1, no_basis)
        previous = weight
        weight = total_weight(active, size)
        if weight > 1 - 1e-6:  # Squares have lost too many digits; the QR solver takes over.
            return Rough(size, 0.0, slack, nearest, farthest)
        _combine(near, rows, active, size, weight, slopes)
        slack = block_slack + (size + 4) * 2.0**-23 * farthest
        length = 0.0
        for t in range(size):
            length += active.weights[t] * slopes[active.support[t]]
        length = max(length / weight, 0.0)
        least = float(minimum(slopes))
        lower = max(0.0, (least - slack) / math.sqrt(length + slack))
        if lower > cutoff or weight <= previous or least >= length:
            break
        vertex = first_up_to(slopes, least)
    return Rough(size, lower, slack, nearest, farthest)
