"""The careful hull solver: float64, from differences, with an orthogonal factorisation.

It squares no condition number, so it copes with samples inside the hull, dependent vertices and mixed scales.
It finishes what `refinement` cannot certify, and works alone where no Gram matrix is held.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import ZERO, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.hull.active_set import ActiveSet, Solution, dot, settle, subtract, total_weight

_EPSILON = 2.0**-52


class Scratch(NamedTuple):
    basis: Array  # the rows of Qᵀ
    direction: Array
    slopes: Array


@reduction
def along(values: Array, query: int, vertex: int, direction: Array) -> float:
    q = values[query]
    x = values[vertex]
    total = 0.0
    for f in range(len(q)):
        total += (np.float64(x[f]) - np.float64(q[f])) * direction[f]
    return total


@inner
def offset(values: Array, query: int, vertices: Array, active: ActiveSet, size: int, out: Array) -> float:
    """Write p - q for the active weights, and return its length: the upper bound."""
    q = values[query]
    total = total_weight(active, size)
    for f in range(len(q)):
        out[f] = 0.0
    for t in range(size):
        x = values[vertices[active.support[t]]]
        weight = active.weights[t] / total
        for f in range(len(q)):
            out[f] += weight * (np.float64(x[f]) - np.float64(q[f]))
    return math.sqrt(dot(out, out, len(q)))


@inner
def _append(values: Array, query: int, vertex: int, radius: float, active: ActiveSet, size: int, basis: Array) -> bool:
    """Extend Q and R by Gram-Schmidt. False if the vertex depends on the support."""
    q = values[query]
    x = values[vertex]
    new = basis[size]
    column = active.factor[size]
    width = len(new)
    for f in range(len(q)):
        new[f] = (np.float64(x[f]) - np.float64(q[f])) / radius
    new[width - 1] = 1.0
    before = dot(new, new, width)
    length = 0.0
    for t in range(size):
        column[t] = 0.0
    for _ in range(2):
        for t in range(size):
            part = dot(basis[t], new, width)
            column[t] += part
            subtract(new, part, basis[t], width)
        length = math.sqrt(dot(new, new, width))
        if length * length > before / 64:  # Little has cancelled, so once is enough.
            break
    if not length > 8 * _EPSILON * math.sqrt(before):
        return False
    for f in range(width):
        new[f] /= length
    column[size] = length
    active.target[size] = new[width - 1]
    return True


@inner
def _aim(active: ActiveSet, size: int, basis: Array, direction: Array) -> None:
    """Write Au - b, which points from the sample to the projection and is orthogonal to the support."""
    width = len(direction)
    for f in range(width):
        direction[f] = 0.0
    direction[width - 1] = -1.0
    for _ in range(2):
        for t in range(size):
            subtract(direction, dot(basis[t], direction, width), basis[t], width)


@inner
def _tilt(active: ActiveSet, size: int, basis: Array, direction: Array) -> None:
    """Lean the direction towards each active vertex by a few roundings of its length.

    Every direction gives a valid lower bound. This one is not spoilt by the rounding of the product with
    a vertex that lies many orders of magnitude farther off than the nearest.
    """
    lean = 16 * _EPSILON * math.sqrt(dot(direction, direction, len(direction)))
    for t in range(size):
        column = active.factor[t]
        wanted = lean * math.sqrt(dot(column, column, t + 1))
        active.trial[t] = (wanted - dot(column, active.trial, t)) / column[t]
        subtract(direction, -active.trial[t], basis[t], len(direction))


@inner
def _price(
    values: Array, query: int, vertices: Array, direction: Array, active: ActiveSet, size: int, slopes: Array
) -> tuple[float, int]:
    """The lower bound along `direction`, and the inactive vertex that lies least far along it, or -1."""
    least = np.inf
    entering = -1
    for i in range(len(vertices)):
        slopes[i] = along(values, query, vertices[i], direction)
        least = min(least, slopes[i])
    for t in range(size):
        slopes[active.support[t]] = np.inf
    best = np.inf
    for i in range(len(vertices)):
        if slopes[i] < best:
            best = slopes[i]
            entering = i
    length = math.sqrt(dot(direction, direction, len(direction) - 1))
    lower = least / length if length > 0 else 0.0
    return lower, entering


@inner
def solve(
    values: Array,
    query: int,
    vertices: Array,
    radius: float,
    cutoff: float,
    warm: int,
    active: ActiveSet,
    scratch: Scratch,
) -> Solution:
    """Project on the hull of `vertices`, from the first `warm` (at least one) of the active set.

    `radius` is the distance to the nearest vertex. Leaves p - q in `direction`.
    """
    if radius == 0:
        return Solution(warm, 0.0, 0.0)
    basis, direction, slopes = scratch
    size = ZERO
    for t in range(warm):
        if _append(values, query, vertices[active.support[t]], radius, active, size, basis):
            active.support[size] = active.support[t]
            active.weights[size] = active.weights[t]
            size += 1
    lower = 0.0
    noise = 64 * _EPSILON * radius
    for _ in range(100 + 20 * len(basis)):
        size = settle(active, size, basis)
        _aim(active, size, basis, direction)
        upper = radius * math.sqrt(dot(direction, direction, len(direction) - 1)) / total_weight(active, size)
        if upper <= noise:
            break
        bound, entering = _price(values, query, vertices, direction, active, size, slopes)
        lower = max(lower, bound)
        if lower > cutoff or upper - lower <= noise or entering < 0 or size == len(basis):
            break
        if not _append(values, query, vertices[entering], radius, active, size, basis):
            break
        if active.target[size] <= _EPSILON * upper / radius:  # It would get no weight.
            break
        active.support[size] = entering
        active.weights[size] = 0.0
        size += 1
    else:
        size = settle(active, size, basis)
    if upper - lower > 1e-9 * radius and lower <= cutoff:
        _tilt(active, size, basis, direction)
        bound, _ = _price(values, query, vertices, direction, active, size, slopes)
        lower = max(lower, bound)
    upper = offset(values, query, vertices, active, size, direction)
    if upper <= 1e-12 * radius and lower <= noise:  # Inside the hull, to rounding.
        upper = 0.0
    return Solution(size, min(lower, upper), upper)
