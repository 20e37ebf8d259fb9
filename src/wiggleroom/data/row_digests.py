"""64-bit digests of the rows of an array or a table. Decisions are tied to these, so their definition never changes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_VALUES = 1 << 16


def array_digests(samples: Array, rows: Array, *, channels_first: bool = False) -> Array:
    """Of the values in float64. With `channels_first`, they are put back in the order in which they came."""
    if channels_first and samples.ndim == 4:
        samples = samples.transpose(0, 3, 1, 2)
    digests = np.empty(len(rows), np.uint64)
    step = max(1, _CHUNK_VALUES // samples[0].size)
    places = _mixed(np.arange(1, samples[0].size + 1, dtype=np.uint64))
    for top in range(0, len(rows), step):
        some = samples[rows[top : top + step]]
        digests[top : top + step] = _mixed(_bits(some).reshape(len(some), -1) ^ places).sum(axis=1)
    return digests


def table_digests(frame: pd.DataFrame, features: Iterable[str]) -> tuple[Array, Array]:
    """Of the feature columns, and of all columns. Their order does not count, and their names do."""
    of_features, of_all = np.zeros((2, len(frame)), np.uint64)
    wanted = set(features)
    for name, column in frame.items():
        cells = _mixed(_cell_digests(column) ^ np.uint64(_digest(str(name))))
        of_all += cells
        if name in wanted:
            of_features += cells
    return of_features, of_all


def _cell_digests(column: pd.Series) -> Array:
    if column.dtype.kind in "biuf":
        return _bits(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) != "string":
        return np.array([_digest(cell) for cell in column], np.uint64)
    codes, distinct = pd.factorize(column)
    return np.asarray(np.array([*map(_digest, distinct.tolist()), _digest(None)], np.uint64)[codes])


def _digest(cell: object) -> int:
    if isinstance(cell, list | tuple | np.ndarray) and (array := np.asarray(cell, object).ravel()).size:
        try:
            content = array.astype("<f8").tobytes()
        except (TypeError, ValueError):
            content = repr([_digest(part) for part in array]).encode()
    else:
        content = str(cell).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _bits(values: Array) -> Array:
    return np.asarray(np.add(values, 0.0, dtype=np.float64, casting="unsafe", order="C").view(np.uint64))


def _mixed(bits: Array) -> Array:
    """Spreads every bit over all the others."""
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * _MIXER
    return np.asarray(bits ^ bits >> np.uint64(29))
