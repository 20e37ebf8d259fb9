"""Kernels that pick the nearest samples from one row of a block, exactly, with ties to the lower index."""

from __future__ import annotations

import numpy as np
from numba import types
from numba.extending import intrinsic

from wiggleroom._core.jit import Untyped, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.points import squared_distance

# Float64 squared distances that agree this closely differ by rounding alone, and count as tied.
TIE = 2.0**-44
_CHUNK = 256


def _type_lesser(_: Untyped, a: Untyped, b: Untyped) -> Untyped:
    """The lesser of two finite numbers, in the form that LLVM recognises and vectorises as a reduction."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        if isinstance(a, types.Integer):
            return builder.select(builder.icmp_signed("<", *args), *args)
        return builder.select(builder.fcmp_ordered("<", *args, flags=["fast"]), *args, flags=["fast"])

    return a(a, a), emit


_lesser = intrinsic(_type_lesser)


@reduction
def _minimum(row: Array) -> float:
    least: float = row[0]
    for i in range(len(row)):
        least = _lesser(row[i], least)
    return least


@inner
def argmin(row: Array) -> int:
    """The first least entry. Minima vectorise and their positions do not, so find the chunk first."""
    start = 0
    least = _minimum(row[:_CHUNK])
    for first in range(_CHUNK, len(row), _CHUNK):
        value = _minimum(row[first : first + _CHUNK])
        if value < least:
            start = first
            least = value
    while start < len(row) - 1 and row[start] != least:
        start += 1
    return start


@inner
def _count(row: Array, limit: float) -> int:
    total = np.int32(0)
    for i in range(len(row)):
        total = np.int32(total + (row[i] <= limit))
    return int(total)


@inner
def collect(row: Array, limit: float, out: Array) -> int:
    """Write the positions of the entries up to `limit`, and return how many. `out` needs one spare place."""
    bound = row.dtype.type(min(limit, 2.0**31 - 1))
    found = 0
    for first in range(0, len(row), 64):
        chunk = row[first : first + 64]
        if _count(chunk, bound):
            for i in range(len(chunk)):
                out[np.uint64(found)] = first + i
                found += chunk[i] <= bound
    return found


@inner
def _kth(row: Array, k: int) -> float:
    """A value with at least k entries up to it, and fewer than k below it or exactly k up to it."""
    kind = row.dtype.type
    low = _minimum(row)
    if _count(row, low) >= k:
        return float(low)
    high = kind(min(2.0 * low + 1e-30, 2.0**31 - 1))
    while _count(row, high) < k:
        low = high
        high = kind(min(4.0 * high + (1 if high == 0 else 0), 2.0**31 - 1))
    while True:
        middle = kind((np.float64(low) + np.float64(high)) / 2)
        if not low < middle < high:
            return float(high)
        count = _count(row, middle)
        if count == k:
            return float(middle)
        if count < k:
            low = middle
        else:
            high = middle


@inner
def widened(value: float, error: float, rounding: float) -> float:
    """The largest entry whose true value could be as small as that of an entry `value`."""
    return (value * (1 + 2 * rounding) + 6 * error) / (1 - 2 * rounding)


@inner
def nearest(
    row: Array, values: Array, query: int, members: Array, error: float, rounding: float, scratch: Array
) -> tuple[int, float]:
    """The position of the nearest member, and its exact squared distance between `values`."""
    best = argmin(row)
    if not rounding:
        return best, float(row[best])
    least = np.inf
    for i in range(collect(row, widened(row[best], error, rounding), scratch)):
        distance = squared_distance(values, query, members[scratch[i]])
        if distance < least * (1 - TIE):
            best = scratch[i]
            least = distance
    return best, least


@inner
def k_nearest(
    row: Array,
    values: Array,
    query: int,
    members: Array,
    error: float,
    rounding: float,
    k: int,
    out: Array,
    exact: Array,
) -> None:
    """Write the positions of the k nearest members to `out`, ascending. `exact` is float64 scratch."""
    edge = _kth(row, k)
    found = collect(row, widened(edge, error, rounding), out)
    if found == k:
        return
    # Entries well below the edge are in. Among those near it, true distances and then positions decide.
    certain = (edge * (1 - 2 * rounding) - 6 * error) / (1 + 2 * rounding)
    for i in range(found):
        exact[i] = -1.0 if row[out[i]] < certain else squared_distance(values, query, members[out[i]])
    keep_least(exact[:found], k, out)


@inner
def keep_least(distances: Array, k: int, positions: Array) -> None:
    """Move to the front of `positions` the k with the least distances. Ties go to the earlier."""
    low = -1.0
    edge = 0.0
    for i in range(len(distances)):
        edge = max(edge, distances[i])
    if _count(distances, 0.0) >= k:
        edge = 0.0
    else:
        low = 0.0
    while edge - low > edge * TIE / 16 and edge > 0:
        middle = (low + edge) / 2
        if _count(distances, middle) < k:
            low = middle
        else:
            edge = middle
    inside = edge * (1 - TIE) if edge else -1.0
    tied = k - _count(distances, inside)
    kept = 0
    for i in range(len(distances)):
        if distances[i] > inside:
            if tied == 0 or distances[i] > edge * (1 + TIE):
                continue
            tied -= 1
        positions[kept] = positions[i]
        kept += 1
