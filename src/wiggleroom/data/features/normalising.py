"""--standardize and --unit-norm."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.phrases import agreeing, itemised
from wiggleroom.data.provenance import Transform
from wiggleroom.data.raw import check_size
from wiggleroom.data.reading import Reading


class Normalised(NamedTuple):
    values: Array
    scale: float  # what to divide `values` by
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None


def normalised(values: Array, scale: float, rows: Array, reading: Reading) -> Normalised:
    options = reading.options
    if not (options.standardize or options.unit_norm):
        return Normalised(values, scale)
    check_size(len(values), values.shape[1:], 16)
    values = values / np.float64(scale)
    mean = std = None
    if options.standardize:
        mean, std = _mean_and_std(values, reading.fitted)
        values = (values - np.array(mean)) / np.array(std)
        reading.notes.append("Each column is standardized to the training set's mean 0 and deviation 1.")
    if options.unit_norm:
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        if not lengths.all():
            zero = rows[lengths[:, 0] == 0]
            raise InputError(
                f"--unit-norm: {itemised('row', zero, 5)} {agreeing(len(zero), 'is', 'are')} all zero. Use --exclude."
            )
        values /= lengths
        reading.notes.append("Each row is scaled to length 1.")
    return Normalised(values, 1.0, mean, std)


def _mean_and_std(values: Array, fitted: Transform | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if fitted is not None:
        assert fitted.mean is not None and fitted.std is not None  # Held-out data inherits --standardize.
        return fitted.mean, fitted.std
    varies = np.ptp(values, axis=0) > 0
    std = np.where(varies, values.std(axis=0), 1)
    return tuple(values.mean(axis=0).tolist()), tuple(std.tolist())
