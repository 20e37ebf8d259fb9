"""One certified projection on a convex hull."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.euclidean import search
from wiggleroom.geometry.l2.sweep import Request


@dataclass(frozen=True, eq=False)
class Projection:
    """The nearest point of a hull. The true distance lies between `lower_bound` and `distance`."""

    point: Array
    distance: float
    weights: Array
    lower_bound: float
    converged: bool


def project(point: ArrayLike, vertices: ArrayLike) -> Projection:
    """Project `point` on the convex hull of `vertices`, which holds one vertex along its first axis."""
    try:
        query = np.asarray(point, np.float64)
        corners = np.asarray(vertices, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The point and the vertices must be arrays of numbers: {error}") from error
    if corners.ndim == 0 or corners.shape[1:] != query.shape or corners.size == 0:
        raise InputError(
            f"The vertices need the shape (at least 1, *{query.shape}) to match the point, but have {corners.shape}."
        )
    count = len(corners)
    values = np.concatenate([corners.reshape(count, -1), query.reshape(1, -1)])
    if not np.isfinite(values).all():
        raise InputError("The point and the vertices must be finite, but hold NaN or infinity.")
    labels = np.append(np.zeros(count, np.int64), 1)
    classes = Classes.of(labels, first_query=count)
    pair = search(values, classes, Request(count, all_pairs=True), Runner(threads=1)).pairs
    weights = np.zeros(count)
    weights[pair.vertices] = pair.weights
    return Projection(
        pair.points(values).reshape(query.shape),
        float(pair.distance[0]),
        weights,
        float(pair.lower_bound[0]),
        not pair.unconverged()[0],
    )
