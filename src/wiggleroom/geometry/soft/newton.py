"""The kernels of Newton's method on the lower bound of a soft hull distance.

The bound is concave in u, and piecewise quadratic. Its best v is the projection of the scores Vu / λ on the simplex,
and its gradient is z - Vᵀv - u. A step needs the scores of one new vector, and one mix of the samples. Both take
problems of one class together, since reading the samples costs more than the arithmetic.

With little or no softness the pieces are tiny, so the weights are also pulled towards an anchor, their earlier value.
That is the proximal point method: the anchor moves up whenever a problem is nearly solved, and the pull weakens.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import inner, kernel, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.soft.simplex import add, combine, dot, excess, largest, least_penalty, level_of

_INNER_ACCURACY = 0.01  # the relative squared residual of a Newton step
_MOST_INNER_STEPS = 40
_FLAT_ENOUGH = 0.2  # of the slope at the start of a line
_MIXED = 64  # samples at a time, which stay in the cache for all problems
_LEFT_OUT = -1e100  # as a score


class Runs(NamedTuple):
    """Where each of some problems finds its class's samples, and its own entries for them."""

    firsts: Array
    sizes: Array
    offsets: Array


@kernel
def score(points: Array, firsts: Array, sizes: Array, rows: Array, vectors: Array, places: Array, out: Array) -> None:
    """Write the scores of these rows of `vectors` from their `places` on. They must be sorted by class."""
    top = 0
    while top < len(rows):
        first = firsts[rows[top]]
        end = top
        while end < len(rows) and firsts[rows[end]] == first:
            end += 1
        for j in range(sizes[rows[top]]):
            for at in range(top, end):
                out[places[rows[at]] + j] = dot(points[first + j], vectors[rows[at]])
        top = end


@reduction
def _mix_tile(points: Array, weights: Array, support: Array, out: Array) -> None:
    """Four points at a time, which spares three of four passes over `out`."""
    count = 0
    for j in range(len(weights)):
        support[count] = j
        count += weights[j] > 0
    for at in range(0, count - 3, 4):
        a, b, c, d = support[at], support[at + 1], support[at + 2], support[at + 3]
        of_a, of_b, of_c, of_d = weights[a], weights[b], weights[c], weights[d]
        for f in range(len(out)):
            out[f] += of_a * points[a, f] + of_b * points[b, f] + of_c * points[c, f] + of_d * points[d, f]
    for at in range(count - count % 4, count):
        add(out, weights[support[at]], points[support[at]])


@kernel
def mix(points: Array, runs: Runs, weights: Array, support: Array, out: Array) -> None:
    """Add Vᵀw to each row of `out`. The problems must be sorted by class."""
    top = 0
    while top < len(out):
        first = runs.firsts[top]
        size = runs.sizes[top]
        end = top
        while end < len(out) and runs.firsts[end] == first:
            end += 1
        for tile in range(0, size, _MIXED):
            for row in range(top, end):
                start = runs.offsets[row] + tile
                _mix_tile(points[first + tile :], weights[start : start + min(_MIXED, size - tile)], support, out[row])
        top = end


@kernel
def search_lines(
    runs: Runs,
    groups: Array,
    left_out: Array,
    terms: Array,
    levels: Array,
    scores: Array,
    anchor: Array,
    changes: Array,
    scratch: Array,
    steps: Array,
) -> None:
    """Move each problem's scores by a step of their `changes` that is near the best, by the method of false position.

    A row of `terms` has the bound's slope at the start, its part that owes nothing to v, the line's squared length, the
    softness and the pull. A step that is given as positive is taken as it is.
    """
    place = 0
    for row in range(len(steps)):
        size = runs.sizes[row]
        own = scores[runs.offsets[row] : runs.offsets[row] + size]
        change = changes[place : place + size]
        values = scratch[:size]
        place += size
        if left_out[row] >= 0:
            for j in range(size):
                if groups[runs.firsts[row] + j] == left_out[row]:
                    own[j] = _LEFT_OUT
        at_start = terms[row, 0]
        pull = terms[row, 4]
        mass = terms[row, 3] + pull
        low, low_slope = 0.0, at_start
        high, high_slope = 1.0, 0.0
        step = 1.0
        for _ in range(30 if at_start > 0 and not steps[row] else 0):
            combine(values, own, step, change)
            if pull:
                add(values, pull, anchor[runs.offsets[row] :])
            levels[row] = level_of(values, mass, levels[row])
            slope = terms[row, 1] - step * terms[row, 2] - excess(values, levels[row], change)[3] / mass
            if abs(slope) <= _FLAT_ENOUGH * at_start or (slope > 0 and step == 1):
                break
            if slope > 0:
                low, low_slope = step, slope
            else:
                high, high_slope = step, slope
            share = low_slope / (low_slope - high_slope)
            step = low + (0.1 if share < 0.1 else 0.9 if share > 0.9 else share) * (high - low)
        steps[row] = step
        add(own, step, change)


@kernel
def project(
    runs: Runs, softness: Array, pulls: Array, levels: Array, scores: Array, anchor: Array, weights: Array, out: Array
) -> None:
    """Each problem's weights from its scores. A row of `out` gets λ|w|², and the lower bound's last term."""
    for row in range(len(out)):
        start = runs.offsets[row]
        own = scores[start : start + runs.sizes[row]]
        values = weights[start : start + runs.sizes[row]]
        combine(values, own, pulls[row], anchor[start:] if pulls[row] else own)
        level = level_of(values, softness[row] + pulls[row], levels[row])
        levels[row] = level
        out[row, 1] = least_penalty(own, softness[row], level)
        if excess(values, level, values)[1] == 0:  # The mass is lost in rounding.
            level = np.nextafter(largest(values), -np.inf)
        share = 1 / excess(values, level, values)[1]
        for j in range(len(values)):
            values[j] = (values[j] - level) * share if values[j] > level else 0.0
        out[row, 0] = softness[row] * dot(values, values)


@inner
def _curved(points: Array, support: Array, mass: float, vector: Array, total: Array, out: Array) -> None:
    """(I + the support's scatter about its mean / mass) times a vector. `total` is the sum of its points."""
    mean_score = dot(total, vector) / len(support)
    combine(out, vector, 0.0, vector)
    for at in range(len(support)):
        point = points[support[at]]
        add(out, (dot(point, vector) - mean_score) / mass, point)


@kernel
def newton_steps(
    points: Array,
    runs: Runs,
    softness: Array,
    pulls: Array,
    weights: Array,
    gradients: Array,
    support: Array,
    vectors: Array,
    out: Array,
) -> None:
    """Add Newton's steps for u to `out`, by conjugate gradients. It uses up the gradients."""
    direction = vectors[0]
    curved = vectors[1]
    total = vectors[2]
    for row in range(len(out)):
        residual = gradients[row]
        total[:] = 0.0
        combine(direction, residual, 0.0, residual)
        size = 0
        for j in range(runs.sizes[row]):
            if weights[runs.offsets[row] + j] > 0:
                support[size] = runs.firsts[row] + j
                add(total, 1.0, points[support[size]])
                size += 1
        left = dot(residual, residual)
        # A weak pull makes the step sensitive, so it must then be found more exactly.
        enough = left * (1e-10 if pulls[row] else _INNER_ACCURACY)
        for _ in range(_MOST_INNER_STEPS * (4 if pulls[row] else 1)):
            if left <= enough or left < 1e-200:
                break
            _curved(points, support[:size], softness[row] + pulls[row], direction, total, curved)
            curvature = dot(direction, curved)
            if curvature <= 0:
                break
            add(out[row], left / curvature, direction)
            add(residual, -left / curvature, curved)
            before = left
            left = dot(residual, residual)
            combine(direction, residual, left / before, direction)
