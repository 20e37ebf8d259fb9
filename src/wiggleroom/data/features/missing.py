"""--missing: values that are NaN or infinite."""

from __future__ import annotations

import math
import warnings
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array
from wiggleroom.data.features.shared import chunks, column_listing
from wiggleroom.data.phrases import agreeing, itemised
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.fixes import Fix, FixableError

_FEW_ROWS = 0.05  # the share of rows that is better dropped than filled


class Completed(NamedTuple):
    x: Array  # the samples that stay
    dropped_rows: Array
    medians: tuple[float | None, ...] | None = None  # empty for held-out data, which fits none of its own


def completed(x: Array, rows: Array, feature_names: list[str], reading: Reading) -> Completed:
    """Refuse, drop or fill the samples that lack a value."""
    no_rows = rows[:0]
    if x.dtype.kind != "f":
        return Completed(x, no_rows)
    if reading.options.missing == "median":
        filled, medians = _filled(x, feature_names, reading)
        return Completed(filled, no_rows, medians)
    incomplete = np.concatenate([_lacking(chunk).any(axis=1) for chunk in chunks(x)])
    if not incomplete.any():
        return Completed(x, no_rows)
    if reading.options.missing == "refuse":
        _refuse_empty_columns(x, feature_names, reading)
        examples = x[np.flatnonzero(incomplete)[:100]]
        features = np.flatnonzero(_lacking(examples).any(axis=0))
        distinct = {feature_names[feature] if feature_names else feature for feature in features}
        noun = agreeing(len(distinct), "column", "columns")
        columns = f"{noun} {column_listing(features, feature_names)}"
        raise FixableError(
            f"Values are missing, NaN or infinite in {counted(int(incomplete.sum()), 'row')}: "
            f"{itemised('row', rows[incomplete], 5)}, {columns}. Use --missing drop or --missing median.",
            Fix(missing="drop" if incomplete.mean() <= _FEW_ROWS else "median"),
        )
    return Completed(x[~incomplete], rows[incomplete])


def _refuse_empty_columns(x: Array, feature_names: list[str], reading: Reading) -> None:
    """Dropping rows for a column that is mostly empty would leave few, and its median says little."""
    if not feature_names or reading.fitted is not None:
        return
    shares = _lacking(x).mean(axis=0)
    sparse = dict.fromkeys(feature_names[feature] for feature in np.flatnonzero(shares > 0.5))
    names = tuple(name for name in sparse if name not in reading.categorical)
    if names and len(names) < len(set(feature_names)):
        raise FixableError(
            f"Most values of column {listing(map(repr, names))} are missing. Use --ignore-columns, or --missing "
            "drop or --missing median.",
            Fix(ignore_columns=names),
        )


def _lacking(x: Array) -> Array:
    """A mask of the shape (samples, features)."""
    return np.asarray(~np.isfinite(x).reshape(len(x), -1))


def _filled(x: Array, feature_names: list[str], reading: Reading) -> tuple[Array, tuple[float | None, ...]]:
    lacking = _lacking(x)
    flat = np.where(lacking, np.nan, x.reshape(len(x), -1))
    recorded: tuple[float | None, ...] = ()
    if reading.fitted is None:
        with warnings.catch_warnings(action="ignore"):  # An empty column gets a message of ours.
            medians = np.nanmedian(flat, axis=0)
        recorded = tuple(None if math.isnan(median) else median for median in medians.tolist())
    else:
        medians = np.array(reading.fitted.medians, np.float64)  # None becomes NaN.
    if lacking.any():
        if np.isnan(medians).any():
            empty = column_listing(np.flatnonzero(lacking.any(axis=0) & np.isnan(medians)), feature_names)
            raise InputError(f"Column {empty} has no values to take a median of. Use --ignore-columns.")
        reading.notes.append(f"Filled {counted(int(lacking.sum()), 'missing value')} with the column's median.")
    return np.where(lacking, medians.astype(x.dtype), flat).reshape(x.shape), recorded
