"""The best robust accuracy that any classifier could reach on the audited samples."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.conflicts.band import band
from wiggleroom.geometry.conflicts.independent import bracket

_CURVE_POINTS = 128


def _conflict_free(distances: Array) -> Json:
    """Below each of these radii, at least that share of the samples is in no conflict."""
    ordered = np.sort(distances)
    return {f"epsilon_{share}": ordered[len(ordered) * (100 - share) // 100] / 2 for share in (100, 99, 95, 50)}


def default_band(nearest: Nearest, data: Dataset) -> tuple[Json, Arrays]:
    classes = Classes.of(data._labels)
    by_class = {
        name: _conflict_free(nearest.distance[classes.of_class(number)]) for number, name in enumerate(data.classes)
    }
    epsilons = np.linspace(0, 0.525 * np.quantile(nearest.distance, 0.99) or 1, _CURVE_POINTS)
    at_least, at_most = band(nearest, epsilons)
    curve = {"epsilon": epsilons, "at_least": at_least, "at_most": at_most}
    return _conflict_free(nearest.distance) | {"by_class": by_class}, curve


def at_radius(epsilon: Epsilon, data: Dataset, runner: Runner) -> Json:
    step = runner.step(f"ceiling-{epsilon.norm}-{float(epsilon.radius)!r}", f"Conflicts at {epsilon}")
    found = bracket(data._values, data._labels, epsilon.reach(data._scale), step)
    assert found is not None  # Nothing is protected.
    return epsilon.summary() | {
        "edges": found.edges,
        "at_most": found.at_most / len(data),
        "at_least": found.kept.sum() / len(data),
        "whole_graph": found.complete,
    }
