"""A measure over a study's runs: its mean, its range, and how it differs between paired runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.special import stdtrit

from wiggleroom._core.types import Array
from wiggleroom.results.studies import Difference, SeriesSpread, Spread

T = TypeVar("T")


@dataclass(frozen=True)
class PairedRuns(Generic[T]):
    """The runs of one condition, and of those that it is compared with, each in the order of the seeds."""

    own: Sequence[T]
    others: Mapping[str, Sequence[T]]

    def spread(self, measure: Callable[[T], float | None]) -> Spread:
        """What is undefined in one run is undefined over all, and has no difference."""
        values = _measured(self.own, measure)
        minus = {}
        for name, runs in self.others.items():
            theirs = _measured(runs, measure)
            if np.isfinite([values, theirs]).all():
                minus[name] = _difference(values - theirs)
        return Spread(mean=values.mean(), min=values.min(), max=values.max(), runs=tuple(values), minus=minus or None)


def series_spread(series: Iterable[Sequence[float]]) -> SeriesSpread:
    runs = np.array(list(series), np.float64)
    return SeriesSpread(mean=tuple(runs.mean(axis=0)), min=tuple(runs.min(axis=0)), max=tuple(runs.max(axis=0)))


def _measured(runs: Sequence[T], measure: Callable[[T], float | None]) -> Array:
    return np.array([measure(run) for run in runs], np.float64)


def _difference(by_seed: Array) -> Difference:
    mean = by_seed.mean()
    if len(by_seed) < 2:
        return Difference(mean=mean, interval=None)
    reach = stdtrit(len(by_seed) - 1, 0.975) * by_seed.std(ddof=1) / np.sqrt(len(by_seed))
    return Difference(mean=mean, interval=(mean - reach, mean + reach))
