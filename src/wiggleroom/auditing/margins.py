"""The searches of an audit, and the summary of the margins that they find."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Json
from wiggleroom.auditing.settings import Settings
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.classes import Classes, Margins, Nearest
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.linf import chebyshev
from wiggleroom.perception.coherence import largest_order
from wiggleroom.perception.laws import plain
from wiggleroom.perception.search import Steps, nearest_steps


@dataclass(frozen=True, eq=False)
class Measured:
    """By position among the samples in use."""

    l2: euclidean.L2Result | None = None
    linf: tuple[Nearest, Margins] | None = None
    steps: Steps | None = None


def wanted_in_l2(data: Dataset, settings: Settings, own: bool) -> Request | None:
    needed = "hull" in settings or "ceiling" in settings or own
    return Request(settings.k(len(data)), settings.all_pairs, own) if needed else None


def measure(data: Dataset, labels: Array, settings: Settings, wanted: Request | None, runner: Runner) -> Measured:
    """Each search starts from the neighbours of the one before."""
    classes = Classes.of(labels)
    values = data._values
    scale = data._scale
    near = linf = steps = seeds = None
    if wanted is not None:
        near = euclidean.search(values, classes, wanted, runner.step("l2", "Neighbours and hulls"), scale)
        seeds = near.other.neighbor
    if "linf" in settings:
        linf = chebyshev.search(values, classes, runner.step("linf", "L∞ neighbours"), seeds=seeds)
        for part in linf:
            part.distance[:] /= scale
        seeds = linf[0].neighbor
    if "perception" in settings and settings.observer is not None:
        steps = nearest_steps(
            values, scale, classes, settings.observer, runner.step("steps", "Perceptual steps"), seeds=seeds
        )
    return Measured(near, linf, steps)


def summarise(found: Measured, data: Dataset, settings: Settings, used: Array) -> Json:
    def closest(nearest: Nearest) -> Json:
        distances = nearest.distance[used]
        pair = data.rows[list(nearest.closest_pair())]
        return {"min_distance": distances.min(), "pair": pair, "median_distance": np.median(distances)}

    summary: Json = {}
    if found.l2 is not None:
        summary["l2"] = closest(found.l2.other)
    if found.l2 is not None and "hull" in settings:
        pairs = found.l2.pairs
        hull = found.l2.hull
        nearest = pairs.first_nearest(hull)
        least = nearest[hull[used].argmin()]
        summary["hull"] = {
            "neighbors": settings.neighbors,
            "min_distance": hull[used].min(),
            "sample": data.rows[pairs.sample[least]],
            "class": data.classes[pairs.hull_class[least]],
            "lower_bound": pairs.lower_bound.min(),
            "robust_radius": hull[used].min() / 2,
            "median_distance": np.median(hull[used]),
            "inside_share": np.mean(hull[used] == 0),
            "local_critical": pairs.locally_critical().sum(),
            "global_critical": pairs.closer_than(summary["l2"]["min_distance"] / 2).sum(),
            "unconverged": pairs.unconverged().sum(),
        }
    if found.linf is not None:
        summary["linf"] = closest(found.linf[0])
    if found.steps is not None and settings.observer is not None:
        margin = plain(found.steps.number[used].min())
        summary["perception"] = {
            "observer": settings.observer.name,
            "conceptual_margin": margin,
            "pair": data.rows[list(found.steps.nearest.closest_pair())],
            "regular": margin > 1,
            "max_order": largest_order(margin),
            "median_steps": np.quantile(found.steps.number[used], 0.5, method="lower"),
        }
    return summary
