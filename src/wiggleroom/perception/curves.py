"""Curvature and failure rate of real samples over a scale n.

At n = 1 real images have no neighbours but themselves, and both are 0 whatever the labels. Reading ≈ as
"at most n steps" shows the scale at which neighbourhoods form, and whether they mix the classes.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.perception.finite import FiniteSpace
from wiggleroom.perception.observer import Observer
from wiggleroom.perception.search import pairwise_steps

_SAMPLES = 1000
_MOST_COMPARISONS = 20_000_000_000  # of pixels; very large images get a smaller sample
_SCALES = 16


def scale_curves(values: Array, scale: float, labels: Array, observer: Observer, runner: Runner) -> Arrays:
    """Estimates from a seeded sample."""
    random = np.random.default_rng(0)
    count = min(_SAMPLES, math.isqrt(_MOST_COMPARISONS // values.shape[1]))
    chosen = np.sort(random.permutation(len(values))[:count])
    steps = pairwise_steps(values[chosen], scale, observer, runner)
    labels = labels[chosen]
    shuffled = random.permutation(labels)
    # Most pairs are nearly as far apart as can be, so even shares of the pairs would skip where neighbourhoods form.
    apart = np.append(steps[np.isfinite(steps) & (steps > 0)], 1)
    shares = np.append(np.geomspace(3 / len(apart), 1, _SCALES).clip(max=1), (0, 0.25, 0.75))
    scales = np.unique(np.quantile(apart, shares, method="lower"))
    rows = []
    for n in scales:
        near = steps <= n
        space = FiniteSpace(sparse.csr_array(near) if near.mean() < 0.03 else near)
        alone = np.mean(near.sum(axis=1) == 1)
        rows.append((alone, space.curvature().mean(), space.failure_rate(labels), space.failure_rate(shuffled)))
    names = ("isolated", "curvature", "failure_rate", "shuffled_failure_rate")
    curves = dict(zip(names, np.array(rows).T, strict=True))
    return {"n": scales, "samples": np.array(len(chosen)), **curves}
