"""A measure over a study's runs: its mean, and its range."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from wiggleroom.results.schema.study import SeriesSpread, Spread


def spread(values: Iterable[float | None]) -> Spread:
    """What is undefined in one run is undefined over all."""
    runs = np.array(list(values), np.float64)
    return Spread(mean=runs.mean(), min=runs.min(), max=runs.max())


def series_spread(series: Iterable[Sequence[float]]) -> SeriesSpread:
    runs = np.array(list(series), np.float64)
    return SeriesSpread(mean=tuple(runs.mean(axis=0)), min=tuple(runs.min(axis=0)), max=tuple(runs.max(axis=0)))
