"""Cheap lower bounds on the distance to a whole class's hull, which hold for every k.

They are the Gram solver's bound along a rough direction: first that to the class's centroid, then that after a few
Frank-Wolfe steps. All is in float32, with its error counted.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.lanes import lesser
from wiggleroom.geometry.products.select import first_up_to

_STEPS = 20
_ROUNDING = 8 * (_STEPS + 1) * 2.0**-24


class Centroids(NamedTuple):
    """The classes' centroids, as far as distances tell of them."""

    row: Array  # each member's mean squared distance to the members of its class
    spread: Array  # each class's mean squared distance to its centroid

    @classmethod
    def of(cls, gram: Array, starts: Array) -> Centroids:
        row = np.zeros(starts[-1], np.float32)
        spread = np.zeros(len(starts) - 1)
        for column in np.flatnonzero(np.diff(starts)) if len(gram) else ():
            members = slice(starts[column], starts[column + 1])
            means = gram[members, members].mean(axis=1, dtype=np.float64)
            row[members] = means
            spread[column] = means.mean() / 2
        return cls(row, spread)


class Survey(NamedTuple):
    """What one pass over a query's row of a block tells about each class, in the block's units."""

    least: Array  # entry
    mean: Array
    room: Array  # at most the squared distance to the hull, given the centroids of a Gram matrix


@reduction
def survey(row: Array, starts: Array, centroids: Centroids, error: float, rounding: float, out: Survey) -> None:
    rounding += _ROUNDING
    shrink = np.float32(1 - 4 * rounding)
    for column in range(len(starts) - 1):
        start = np.uint64(starts[column])
        stop = np.uint64(starts[column + 1])
        if start == stop:
            continue
        least = row[start]
        slope = np.float32(3e38)
        total = 0.0
        for i in range(start, stop):
            least = lesser(row[i], least)
            slope = lesser(shrink * np.float32(row[i]) - centroids.row[i], slope)
            total += row[i]
        mean = total / (stop - start)
        slack = 5 * error + 4 * rounding * mean
        along = (slope + mean) / 2 - slack
        out.least[column] = least
        out.mean[column] = mean
        out.room[column] = along * along / (mean - centroids.spread[column] + slack) if along > 0 else 0.0


@reduction
def _blend(slopes: Array, keep: np.float32, shrink: np.float32, row: Array, between: Array) -> float:
    """Move towards the point whose squared distances to the members are `between`. Returns the least slope."""
    take = np.float32(1) - keep
    least = np.float32(3e38)
    for i in range(len(row)):
        slope = keep * slopes[i] + take * (shrink * np.float32(row[i]) - np.float32(between[i]))
        slopes[i] = slope
        least = lesser(slope, least)
    return float(least)


@inner
def clears(
    row: Array,
    gram: Array,
    start: int,
    column: int,
    centroids: Centroids,
    seen: Survey,
    cutoff: float,
    error: float,
    rounding: float,
    slopes: Array,
) -> bool:
    """Whether a few steps, each a pass over one Gram row, prove the class's hull farther than `cutoff`."""
    rounding += _ROUNDING
    shrink = np.float32(1 - 4 * rounding)
    keep = np.float32(0)
    mean = seen.mean[column]  # Σ w_i δ_i
    length = mean - centroids.spread[column]  # |p - q|²
    from_centroid = length < seen.least[column]
    vertex = 0
    if not from_centroid:
        mean = length = seen.least[column]
        vertex = first_up_to(row, length)
    for step in range(_STEPS):
        if length <= cutoff * cutoff:
            break
        if from_centroid and step == 0:
            slope = _blend(slopes, keep, shrink, row, centroids.row[start:])
        else:
            slope = _blend(slopes, keep, shrink, row, gram[start + vertex, start:])
        vertex = first_up_to(slopes[: len(row)], slope)
        own = float(row[vertex])
        slack = 5 * error + 4 * rounding * mean
        least = (slope + mean) / 2
        if least - slack > cutoff * math.sqrt(length + slack + 4 * rounding * own):
            return True
        least += (1 - shrink) * own / 2
        if least >= length or least >= own:
            break
        keep = np.float32((own - least) / (length - 2 * least + own))
        take = np.float64(np.float32(1) - keep)
        length = np.float64(keep) * keep * length + 2 * keep * take * least + take * take * own
        mean = keep * mean + take * own
    return False
