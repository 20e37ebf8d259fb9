"""Curvature and failure rate of real samples over a scale n.

At n = 1 real images have no neighbours but themselves, and both are 0 whatever the labels. Reading ≈ as
"at most n steps" shows the scale at which neighbourhoods form, and whether they mix the classes.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array, Arrays
from wiggleroom.perception.finite import FiniteSpace
from wiggleroom.perception.observer import Observer
from wiggleroom.perception.search import pairwise_steps

_SAMPLES = 1000
_SCALES = 16


def scale_curves(values: Array, scale: float, labels: Array, observer: Observer) -> Arrays:
    """Estimates from a seeded sample."""
    random = np.random.default_rng(0)
    chosen = np.sort(random.permutation(len(values))[:_SAMPLES])
    steps, labels = pairwise_steps(values[chosen], scale, observer), labels[chosen]
    shuffled = random.permutation(labels)
    apart = steps[np.isfinite(steps) & (steps > 0)]
    low, high = (apart.min() - 1, apart.max()) if len(apart) else (1, 1)
    scales = np.unique(np.append(np.linspace(low, high, _SCALES).round(), 1).clip(1))
    rows = []
    for n in scales:
        space = FiniteSpace(near := steps <= n)
        alone = np.mean(near.sum(axis=1) == 1)
        rows.append((alone, space.curvature().mean(), space.failure_rate(labels), space.failure_rate(shuffled)))
    names = ("isolated", "curvature", "failure_rate", "shuffled_failure_rate")
    return {"n": scales, "samples": np.array(len(chosen)), **dict(zip(names, np.array(rows).T, strict=True))}
