"""Chooses the softness from the training samples alone, by leaving some out one at a time.

A softer hull has a smoother boundary, and so larger radii, until it starts to cost accuracy. The choice has the
greatest mean square root of the radius, which weighs a lost sample above a slightly longer radius. Each class counts
alike in that mean, and gets softness in proportion to its size: λ|w|² falls as a class grows, and would otherwise
favour the large ones.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.soft.certificates import Queries, in_batches, left_out_queries
from wiggleroom.geometry.soft.distances import SoftHulls, squared_lengths
from wiggleroom.geometry.soft.nearest_class import Contest

_TRIED_SAMPLES = 200
_FACTOR = 3.0
_POWERS = range(-4, 5)
_LEAST_GAIN = 1.01  # for a softer hull, which the flat estimate of a radius flatters
_CONTENDERS = 3
_STEPS = 4


class Choice(NamedTuple):
    softness: float  # of a class of average size
    hulls: SoftHulls


def softened_by_choice(hulls: SoftHulls, runner: Runner, avoiding: Array | None = None) -> Choice:
    """Samples at the positions `avoiding` are tried only where a class has too few others."""
    queries = left_out_queries(hulls, _trial_samples(hulls, avoiding))
    shares = hulls.sizes / hulls.sizes.mean()
    crowding = max(1, hulls.sizes.mean() / (10 * hulls.points.shape[1]))
    first = float(np.average(hulls.spreads, weights=hulls.sizes) * crowding) / hulls.unit / hulls.unit
    assert queries.labels is not None
    weights = 1 / np.bincount(queries.labels + 1)[queries.labels + 1]

    @cache
    def merit(power: int) -> float:
        step = runner.step(f"softness{power}", "Choosing the softness")
        radii = in_batches(_rough_radii, hulls.softened(first * _FACTOR**power * shares), queries, step)["radii"]
        return float(weights @ np.sqrt(radii))

    power = 0
    direction, gain = (1, _LEAST_GAIN) if merit(1) > _LEAST_GAIN * merit(0) else (-1, 1)
    while power + direction in _POWERS and merit(power + direction) > gain * merit(power):
        power += direction
    softness = first * _FACTOR**power
    return Choice(softness, hulls.softened(softness * shares))


def _trial_samples(hulls: SoftHulls, avoiding: Array | None) -> Array:
    """A seeded sample that takes the classes in turn."""
    order = np.random.default_rng(1).random(len(hulls.members))
    if avoiding is not None:
        order += np.isin(hulls.members, avoiding)
    classes = np.repeat(np.arange(len(hulls.sizes)), hulls.sizes)
    shuffled = np.lexsort((order, classes))
    turn = np.arange(len(shuffled)) - hulls.starts[classes]
    return np.asarray(hulls.members[shuffled[np.lexsort((order[shuffled], turn))[:_TRIED_SAMPLES]]])


def _rough_radii(hulls: SoftHulls, queries: Queries) -> Arrays:
    """The distance to the nearest rivals' boundaries, were they flat. It is 0 for a wrong prediction."""
    assert queries.labels is not None
    contest = Contest(hulls, *queries)
    rows = np.arange(len(queries.points))[:, None]
    for _ in range(_STEPS):
        contenders = np.argsort(contest.upper + contest.lower, axis=1, kind="stable")[:, :_CONTENDERS]
        contest.distances.improve((rows * contest.shape[1] + contenders).ravel())
    problems = contest.distances.problems
    ranked = np.take_along_axis(contenders, np.argsort(contest.upper[rows, contenders], axis=1, kind="stable"), axis=1)
    residuals = (problems.target - problems.nearest).reshape(*contest.shape, -1)[rows, ranked]
    leads = contest.upper[rows, ranked[:, 1:]] - contest.upper[rows, ranked[:, :1]]
    normals = (residuals[:, 1:] - residuals[:, :1]).reshape(leads.size, -1)
    radii = leads / (2 * np.sqrt(squared_lengths(normals)).reshape(leads.shape) + 1e-12)
    return {"radii": np.where(ranked[:, 0] == queries.labels, radii.min(axis=1), 0)}
