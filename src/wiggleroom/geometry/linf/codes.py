"""Data as bytes for the Chebyshev search, so that one byte kernel serves L∞, every observer and every dtype.

Each value gets one of 256 codes, and `gaps[a, b]` is the distance between codes. For 8-bit data that is exact.
For other data it is a lower bound, which only shortlists: distances then come from the real values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.memory import data_sized
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.points import as_bytes, as_floats, read_only, row_chunks

LANES = 64
CHUNK = 4 * LANES
_HISTOGRAM_SAMPLES = 2048


class Codes(NamedTuple):
    rows: Array  # (samples, features) codes
    columns: Array  # (chunks, features, CHUNK): the members' codes again, aligned to cache lines
    real: Array  # empty where the codes are exact
    levels: Array  # the distinct gaps, ascending
    ranks: Array  # (256, 256): each gap's place in `levels`
    windows: Array  # (levels, 256, 2): the lowest code within that level of a code, and the span above it
    below: Array  # (features, 257): how many of some members have a lower code


def encode(values: Array, gaps: Array | None, members: Array, memory: int) -> Codes:
    """`gaps` is a table over byte `values` whose rows rise away from the diagonal; by default |a - b|."""
    real = np.empty((0, 0))
    small = as_bytes(values, memory) if gaps is None else None
    if gaps is not None:
        rows = values
    elif small is not None:
        rows = small
        gaps = np.abs(np.subtract.outer(np.arange(256.0), np.arange(256.0)))
    else:
        real = as_floats(values, memory)
        rows, gaps = _quantised(real, memory)
    levels, places = np.unique(gaps, return_inverse=True)
    ranks = places.reshape(256, 256).astype(np.uint16)
    return Codes(
        rows=read_only(rows),
        columns=_by_feature(rows, members, memory),
        real=read_only(real),
        levels=levels,
        ranks=ranks,
        windows=_windows(ranks, len(levels)),
        below=_counts_below(rows, members),
    )


def _counts_below(rows: Array, members: Array) -> Array:
    features = rows.shape[1]
    most = max(1, min(_HISTOGRAM_SAMPLES, (1 << 24) // features))
    some = rows[members[:: 1 + len(members) // most]]
    below = np.zeros((features, 257), np.uint16)
    for feature, column in enumerate(np.ascontiguousarray(some.T)):
        below[feature, 1:] = np.bincount(column, minlength=256).cumsum()
    return below


def _quantised(values: Array, memory: int) -> tuple[Array, Array]:
    """Codes by quantile of the values less their column's median, and the least gap between two such bins."""
    some = values[:: max(1, values.size // 500_000)].astype(np.float64)
    some[~np.isfinite(some)] = 0  # An observer may put black at -inf.
    centre = np.median(some, axis=0)
    edges = np.quantile(some - centre, np.linspace(0, 1, 255))
    rows = data_sized(values.shape, np.uint8, memory)
    for chunk in row_chunks(values):
        rows[chunk] = np.searchsorted(edges, values[chunk] - centre, side="right")
    floor = np.append(-np.inf, edges)
    roof = np.append(edges, np.inf)
    apart = np.maximum(floor[:, None] - roof, 0)
    rounding = 8 * np.spacing(np.abs(edges).max())
    return rows, np.maximum(apart + apart.T - rounding, 0)


def _by_feature(rows: Array, members: Array, memory: int) -> Array:
    size = -(-len(members) // CHUNK) * CHUNK * rows.shape[1]
    room = data_sized((size + LANES,), np.uint8, memory)
    aligned = -room.ctypes.data % LANES
    chunks = room[aligned : aligned + size].reshape(-1, rows.shape[1], CHUNK)
    for chunk, start in zip(chunks, range(0, len(members), CHUNK), strict=True):
        some = members[start : start + CHUNK]
        chunk[:, : len(some)] = rows[some].T
    return chunks


def _windows(ranks: Array, count: int) -> Array:
    windows = np.empty((256, 2, count), np.uint8)
    for code, row in enumerate(ranks):
        under = np.repeat(np.arange(code + 1, dtype=np.uint8), np.diff(row[code::-1], append=count))
        over = np.repeat(np.arange(256 - code, dtype=np.uint8), np.diff(row[code:], append=count))
        windows[code] = code - under, under + over
    return np.ascontiguousarray(windows.transpose(2, 0, 1))
