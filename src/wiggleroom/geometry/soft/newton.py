"""The kernels of Newton's method on the lower bound of a soft hull distance.

The bound is concave in u, and piecewise quadratic. Its best v is the projection of the scores Vu / λ on the simplex,
and its gradient is z - Vᵀv - u. A step needs the scores of one new vector, which the caller gets for many problems
at once from a matrix product.

With little or no softness the pieces are tiny, so the weights are also pulled towards an anchor, their earlier value.
That is the proximal point method: the anchor moves up whenever a problem is nearly solved, and the pull weakens.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import inner, kernel, reduction
from wiggleroom._core.types import Array

_MOST_INNER_STEPS = 40
_WEAKEST_PULL = 1e-6  # of the first


class Hulls(NamedTuple):
    points: Array  # by class, each class less its mean
    starts: Array  # class c is points[starts[c] : starts[c + 1]]
    softness: Array  # of each class
    first_pull: Array  # of each class; 0 where the softness is enough
    groups: Array  # of each point, for leaving some out


class Problems(NamedTuple):
    """Each is one point and one class. The fields from `scores` on hold a run of entries for each."""

    classes: Array
    left_out: Array  # a group, or -1
    target: Array  # z, less the class's mean
    dual: Array  # u
    nearest: Array  # Vᵀw
    pull: Array
    level: Array  # the threshold of the last projection on the simplex
    upper: Array
    lower: Array
    offsets: Array  # where its run starts
    scores: Array  # Vu
    weights: Array
    anchor: Array


class Scratch(NamedTuple):
    values: Array  # two rows as long as the largest class
    support: Array
    vectors: Array  # four rows of features


@reduction
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reduction
def _add(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@reduction
def _excess(values: Array, level: float) -> tuple[float, float, float]:
    """How many values lie above the level, by how much in all, and the sum of those squares."""
    count = 0.0
    total = 0.0
    squares = 0.0
    for i in range(len(values)):
        above = max(values[i] - level, 0.0)
        count += 1.0 if above > 0 else 0.0
        total += above
        squares += above * above
    return count, total, squares


@inner
def _largest(values: Array) -> float:
    largest = -np.inf
    for i in range(len(values)):
        largest = max(largest, values[i])
    return largest


@inner
def _level(values: Array, mass: float, guess: float) -> float:
    """The level that the values exceed by `mass` in all."""
    level = guess
    before = -1.0
    for _ in range(100):
        count, total, _squares = _excess(values, level)
        if count == before:
            break
        level = level + (total - mass) / count if count else _largest(values) - mass
        before = count
    return level


@inner
def _mixed(hulls: Hulls, problems: Problems, i: int, ahead: Array, step: float, out: Array) -> None:
    """What is projected on the simplex, a part of the way to the scores `ahead`."""
    start = problems.offsets[i]
    scores = problems.scores[start:]
    anchor = problems.anchor[start:]
    pull = problems.pull[i]
    for j in range(len(out)):
        out[j] = scores[j] + step * (ahead[j] - scores[j]) + pull * anchor[j]
    _leave_out(hulls, problems, i, out)


@inner
def _leave_out(hulls: Hulls, problems: Problems, i: int, values: Array) -> None:
    group = problems.left_out[i]
    if group >= 0:
        groups = hulls.groups[hulls.starts[problems.classes[i]] :]
        for j in range(len(values)):
            values[j] = -1e100 if groups[j] == group else values[j]


@inner
def _slope(hulls: Hulls, problems: Problems, i: int, ahead: Array, step: float, values: Array) -> float:
    """How fast v·Vu rises along the way. It leaves the projection in `values` and `level`."""
    mass = hulls.softness[problems.classes[i]] + problems.pull[i]
    _mixed(hulls, problems, i, ahead, step, values)
    level = _level(values, mass, problems.level[i])
    problems.level[i] = level
    scores = problems.scores[problems.offsets[i] :]
    total = 0.0
    for j in range(len(values)):
        if values[j] > level:
            total += (values[j] - level) * (ahead[j] - scores[j])
    return float(total / mass)


@inner
def _step_length(hulls: Hulls, problems: Problems, i: int, trial: Array, ahead: Array, values: Array) -> float:
    """Near the best point on the way to `trial`, by the method of false position."""
    dual = problems.dual[i]
    rise = 0.0
    length = 0.0
    at_start = 0.0
    for f in range(len(dual)):
        move = trial[f] - dual[f]
        rise += move * (problems.target[i, f] - dual[f])
        length += move * move
        at_start += move * (problems.target[i, f] - dual[f] - problems.nearest[i, f])
    low, low_slope = 0.0, at_start
    high, high_slope = 1.0, rise - length - _slope(hulls, problems, i, ahead, 1.0, values)
    if at_start <= 0 or high_slope >= -0.3 * at_start:
        return 1.0
    step = 1.0
    for _ in range(30):
        share = min(max(low_slope / (low_slope - high_slope), 0.1), 0.9)
        step = low + share * (high - low)
        slope = rise - step * length - _slope(hulls, problems, i, ahead, step, values)
        if abs(slope) <= 0.3 * at_start:
            break
        if slope > 0:
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope
    return step


@inner
def _take_weights(hulls: Hulls, problems: Problems, i: int, values: Array) -> None:
    """From the projection in `values`: the weights, their point and the upper bound."""
    number = problems.classes[i]
    points = hulls.points[hulls.starts[number] :]
    weights = problems.weights[problems.offsets[i] :]
    nearest = problems.nearest[i]
    level = problems.level[i]
    total = _excess(values, level)[1]
    if total == 0:  # The mass is lost in rounding.
        level = np.nextafter(_largest(values), -np.inf)
        total = _excess(values, level)[1]
    nearest[:] = 0.0
    squares = 0.0
    for j in range(len(values)):
        weights[j] = 0.0
        if values[j] > level:
            weights[j] = (values[j] - level) / total
            squares += weights[j] * weights[j]
            _add(nearest, weights[j], points[j])
    upper = hulls.softness[number] * squares
    for f in range(len(nearest)):
        upper += (problems.target[i, f] - nearest[f]) ** 2
    problems.upper[i] = upper


@inner
def _take_lower(hulls: Hulls, problems: Problems, i: int, values: Array) -> None:
    """For any level τ, λ|v|² - 2v·s is at least -2τ - Σ max(s - τ, 0)² / λ on the simplex."""
    softness = hulls.softness[problems.classes[i]]
    level = problems.level[i]
    if problems.pull[i]:
        scores = problems.scores[problems.offsets[i] :]
        for j in range(len(values)):
            values[j] = scores[j]
        _leave_out(hulls, problems, i, values)
        level = _largest(values)
        if softness:
            level = _level(values, softness, level - softness)
    least = -2 * level - (_excess(values, level)[2] / softness if softness else 0.0)
    dual = problems.dual[i]
    problems.lower[i] = 2 * _dot(dual, problems.target[i]) - _dot(dual, dual) + least


@inner
def _move_anchor(hulls: Hulls, problems: Problems, i: int, values: Array) -> None:
    """If the problem with this anchor is much nearer to being solved than the real one."""
    error = 0.0
    for f in range(problems.dual.shape[1]):
        error += (problems.target[i, f] - problems.dual[i, f] - problems.nearest[i, f]) ** 2
    if error > 0.05 * (problems.upper[i] - problems.lower[i]):
        return
    start = problems.offsets[i]
    for j in range(len(values)):
        problems.anchor[start + j] = problems.weights[start + j]
    problems.pull[i] = max(problems.pull[i] / 4, _WEAKEST_PULL * hulls.first_pull[problems.classes[i]])
    _slope(hulls, problems, i, problems.scores[start:], 0.0, values)
    _take_weights(hulls, problems, i, values)


@kernel
def advance(
    hulls: Hulls, problems: Problems, chosen: Array, trials: Array, ahead: Array, first: bool, scratch: Scratch
) -> None:
    """Move problems of one class towards their `trials`, whose scores are `ahead`; the `first` time, all the way."""
    values = scratch.values[0, : ahead.shape[1]]
    for row in range(len(chosen)):
        i = chosen[row]
        step = 1.0
        if first:
            _slope(hulls, problems, i, ahead[row], step, values)
        else:
            step = _step_length(hulls, problems, i, trials[row], ahead[row], values)
        scores = problems.scores[problems.offsets[i] :]
        for j in range(len(values)):
            scores[j] += step * (ahead[row, j] - scores[j])
        for f in range(trials.shape[1]):
            problems.dual[i, f] += step * (trials[row, f] - problems.dual[i, f])
        _take_weights(hulls, problems, i, values)
        _take_lower(hulls, problems, i, values)
        if problems.pull[i]:
            _move_anchor(hulls, problems, i, values)


@inner
def _curved(points: Array, support: Array, mass: float, vector: Array, total: Array, out: Array) -> None:
    """(I + the support's scatter about its mean / mass) times a vector. `total` is the sum of its points."""
    mean_score = _dot(total, vector) / len(support)
    for f in range(len(out)):
        out[f] = vector[f]
    for j in support:
        _add(out, (_dot(points[j], vector) - mean_score) / mass, points[j])


@kernel
def propose(hulls: Hulls, problems: Problems, chosen: Array, accuracy: float, scratch: Scratch, trials: Array) -> None:
    """Where Newton's step leads each problem's u, by conjugate gradients to this relative squared residual."""
    residual = scratch.vectors[0]
    direction = scratch.vectors[1]
    curved = scratch.vectors[2]
    total = scratch.vectors[3]
    for row in range(len(chosen)):
        i = chosen[row]
        number = problems.classes[i]
        points = hulls.points[hulls.starts[number] : hulls.starts[number + 1]]
        weights = problems.weights[problems.offsets[i] :]
        trial = trials[row]
        total[:] = 0.0
        size = 0
        for j in range(len(points)):
            if weights[j] > 0:
                scratch.support[size] = j
                size += 1
                _add(total, 1.0, points[j])
        for f in range(len(trial)):
            trial[f] = problems.dual[i, f]
            residual[f] = problems.target[i, f] - trial[f] - problems.nearest[i, f]
            direction[f] = residual[f]
        left = _dot(residual, residual)
        # A weak pull makes the step sensitive, so it must then be found more exactly.
        enough = left * (1e-10 if problems.pull[i] else accuracy)
        for _ in range(_MOST_INNER_STEPS * (4 if problems.pull[i] else 1)):
            if left <= enough or left < 1e-200:
                break
            _curved(points, scratch.support[:size], hulls.softness[number] + problems.pull[i], direction, total, curved)
            curvature = _dot(direction, curved)
            if curvature <= 0:
                break
            _add(trial, left / curvature, direction)
            _add(residual, -left / curvature, curved)
            before = left
            left = _dot(residual, residual)
            for f in range(len(direction)):
                direction[f] = residual[f] + left / before * direction[f]
