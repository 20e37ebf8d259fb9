"""The L2 radii that the data allows: for the whole set, for each class and for each sample."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.results.result import Result, ResultHandle, result_of
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.hull import Hull
from wiggleroom.robustness.without_conflicts import WithoutConflicts


def sample_radii(result: ResultHandle, cap: float | None = None) -> Array:
    """For each input row, the L2 radius r'_j / 2 that its data allows, at most `cap`; 0 for rows not in use."""
    audited = result_of(result)
    if Hull not in audited:
        raise InputError("The radii come from the hull part, and this audit has none. Audit with --only hull.")
    if cap is not None and not cap >= 0:
        raise InputError(f"The cap must not be negative, but is {cap}.")
    return row_radii(audited, cap)


def row_radii(result: Result, cap: float | None) -> Array:
    return np.asarray(np.clip(result.samples["hull_distance"].fillna(0).to_numpy() / 2, 0, cap))


def class_radii(result: Result) -> dict[str, float]:
    """Each class's own R* (Appendix C): the least hull distance of its samples, conflicting duplicates aside."""
    samples = result.samples[result.samples["conflict"].eq(False).fillna(False) & result.samples["l2_distance"].gt(0)]
    least = samples.groupby("label")["hull_distance"].min()
    return {name: float(least.get(name, 0)) for name in result[DataSummary].class_sizes}


def least_hull_distance(result: Result) -> float:
    """R*, conflicting duplicates aside."""
    rest = result.find(WithoutConflicts)
    hull = result[Hull] if rest is None or rest.hull is None else rest.hull
    return float(hull.min_distance)
