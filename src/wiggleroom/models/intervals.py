"""95% intervals for accuracies, and for the difference of two that were measured on the same samples."""

from __future__ import annotations

import math

import numpy as np

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.types import Array

_Z = 1.959964


def share_interval(right: Array) -> tuple[float, float]:
    low, high = clopper_pearson(int(right.sum()), len(right))
    return low, high


def balanced_interval(right: Array, truth: Array) -> tuple[float, float]:
    """The classes' own intervals, whose half-widths add in squares."""
    classes = [right[truth == label] for label in np.unique(truth)]
    shares = np.array([one.mean() for one in classes])
    lows, highs = np.transpose([share_interval(one) for one in classes])
    below = np.linalg.norm(shares - lows) / len(classes)
    above = np.linalg.norm(highs - shares) / len(classes)
    return float(shares.mean() - below), float(shares.mean() + above)


def paired_interval(gained: int, lost: int, samples: int) -> tuple[float, float]:
    """Bonett and Price's adjusted Wald interval: one sample is added to each kind of disagreement."""
    up = (gained + 1) / (samples + 2)
    down = (lost + 1) / (samples + 2)
    half_width = _Z * math.sqrt((up + down - (up - down) ** 2) / (samples + 2))
    return max(-1.0, up - down - half_width), min(1.0, up - down + half_width)
