"""The midpoints of conflicts. Each is within the radius of two samples of different classes, so one of them falls.

Once no conflict is left among the standing samples, their share cannot be above the ceiling.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import Features
from wiggleroom.geometry.conflicts.graph import conflict_graph
from wiggleroom.models.loading.model import Model
from wiggleroom.results.epsilon import Epsilon


class Fall(NamedTuple):
    numbers: Array  # among the given samples
    points: Array


def falls_at_midpoints(
    model: Model, features: Features, positions: Array, truth: Array, epsilon: Epsilon
) -> Iterator[Fall]:
    """The exact test of the conflict shows that a midpoint is in both balls, though it is rounded."""
    standing = np.ones(len(positions), bool)
    while len(edges := _conflicts(features, positions, truth, standing, epsilon)):
        while len(edges):
            pairs = _disjoint(edges, model.caller.batch_size)
            first, second = (features.take(positions[ends], np.float64) for ends in pairs.T)
            midpoints = (first + second) / 2
            answers = model.classes_of[model.predict(midpoints).columns]
            for ends in pairs.T:
                wrong = answers != truth[ends]
                standing[ends[wrong]] = False
                yield Fall(ends[wrong], midpoints[wrong].reshape(-1, features.count))
            edges = edges[standing[edges].all(axis=1)]


def _conflicts(features: Features, positions: Array, truth: Array, standing: Array, epsilon: Epsilon) -> Array:
    """Pairs of standing samples: all, or as many as fit in memory."""
    numbers = np.flatnonzero(standing)
    classes, labels = np.unique(truth[numbers], return_inverse=True)
    if len(classes) < 2:
        return np.empty((0, 2), int)
    graph = conflict_graph(
        features.values[positions[numbers]], labels, epsilon.reach(features.scale), Runner(threads=1)
    )
    return np.asarray(numbers[graph.edges.T])


def _disjoint(edges: Array, most: int) -> Array:
    """Some edges that share no end: those that are the first of both their ends."""
    first_edge = np.full(edges.max() + 1, len(edges))
    np.minimum.at(first_edge, edges, np.arange(len(edges))[:, None])
    return np.asarray(edges[(first_edge[edges] == np.arange(len(edges))[:, None]).all(axis=1)][:most])
