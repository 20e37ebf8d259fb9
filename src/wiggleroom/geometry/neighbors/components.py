"""Samples in the few directions along which they vary most, centred and brought to unit size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wiggleroom._core.processors import single_blas_thread
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.points import row_chunks

_FITTED_VALUES = 1 << 22  # Fitting looks at a spread of rows with about so many values,
_FITTED_ROWS = (1000, 4000)  # and at least and at most so many rows.
_SPARE_DIRECTIONS = 16
_POWER_STEPS = 2
_MANY = 400  # directions
_FAINTEST = 1e-7  # A direction with less than this share of the first one's variance is rounding.
_FARTHEST = 100.0  # Wild values are held to this, so that they cannot swamp the rounding of the others.


@dataclass(frozen=True, eq=False)
class Components:
    centre: Array
    size: float  # the typical distance from the centre
    directions: Array | None  # (features, components); None keeps every feature

    @classmethod
    def of(cls, values: Array, count: int) -> Components:
        """At most `count` directions. They are the same for every number of threads."""
        rows = int(np.clip(_FITTED_VALUES // values.shape[1], *_FITTED_ROWS))
        some = values[:: max(1, len(values) // rows)].astype(np.float64)
        centre = np.median(some, axis=0)  # One wild value would carry the mean away from all samples.
        some -= centre
        lengths = np.linalg.norm(some, axis=1)
        size = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        if count >= values.shape[1]:
            return cls(centre, size, None)
        with single_blas_thread():
            scaled = _as_float32(some / size)
            return cls(centre, size, _leading_directions(scaled - scaled.mean(axis=0), count))

    def apply(self, values: Array) -> Array:
        """As float32, in units of `size`."""
        width = values.shape[1] if self.directions is None else self.directions.shape[1]
        out = np.empty((len(values), width), np.float32)
        with single_blas_thread():
            for chunk in row_chunks(values, 1 << 18):
                centred = _as_float32((values[chunk] - self.centre) / self.size)
                out[chunk] = centred if self.directions is None else centred @ self.directions
        return out


def _as_float32(values: Array) -> Array:
    return values.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


def _leading_directions(centred: Array, count: int) -> Array:
    """By the randomised range finder of Halko, Martinsson and Tropp, unless finding all is quicker."""
    if count >= _MANY and len(centred) < min(3 * count, centred.shape[1]):
        return _from_all_rows(centred, count)
    tried = min(count + _SPARE_DIRECTIONS, *centred.shape)
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], tried), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    projected = (centred @ basis).astype(np.float64)
    rotation = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return np.asarray(basis @ rotation[:, :count], np.float32)


def _from_all_rows(centred: Array, count: int) -> Array:
    """For fewer rows than features. Directions beyond those that the rows span are zero."""
    rows = centred.astype(np.float64)
    variances, mixtures = np.linalg.eigh(rows @ rows.T)
    variances = variances[::-1][:count]
    lengths = np.sqrt(np.where(variances > _FAINTEST * variances[0], variances, np.inf))
    return np.asarray(rows.T @ (mixtures[:, ::-1][:, :count] / lengths), np.float32)
