"""Kernels that pick the nearest samples from one row of a block, exactly, with ties to the lower index."""

from __future__ import annotations

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from wiggleroom._core.jit import ZERO, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.lanes import COMPARED, bits_up_to, lesser
from wiggleroom.geometry.products.points import squared_distance

# Float64 squared distances that agree this closely differ by rounding alone, and count as tied.
TIE = 2.0**-44


@reduction
def minimum(row: Array) -> float:
    least: float = row[0]
    for i in range(len(row)):
        least = lesser(row[i], least)
    return least


@inner
def first_up_to(row: Array, limit: float) -> int:
    """The position of the first entry up to `limit`, which is itself an entry."""
    bound = row.dtype.type(limit)
    whole = len(row) - len(row) % COMPARED
    for first in range(0, whole, COMPARED):
        bits = bits_up_to(row, first, bound)
        if bits:
            return first + int(trailing_zeros(bits))
    while whole < len(row) - 1 and row[whole] > bound:
        whole += 1
    return whole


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
    whole = len(row) - len(row) % COMPARED
    for first in range(0, whole, COMPARED):
        bits = bits_up_to(row, first, bound)
        while bits:
            out[np.uint64(found)] = first + trailing_zeros(bits)
            found += 1
            bits &= bits - 1
    for i in range(whole, len(row)):
        out[np.uint64(found)] = i
        found += row[i] <= bound
    return found


@inner
def _kth(row: Array, least: float, k: int) -> float:
    """A value with at least k entries up to it, and fewer than k below it or exactly k up to it."""
    kind = row.dtype.type
    low = high = kind(least)
    under = over = _count(row, low)  # the entries up to `low` and up to `high`
    while over < k:
        low = high
        under = over
        high = kind(min(2.0 * high if high else 1.0, 2.0**31 - 1))
        over = _count(row, high)
    stalled = False
    while over > k:
        share = min(max((k - under) / (over - under), 0.125), 0.875)
        middle = kind(low + share * (np.float64(high) - low))
        if stalled or not low < middle < high:
            middle = kind((np.float64(low) + high) / 2)
        if not low < middle < high:
            break
        count = _count(row, middle)
        stalled = not under < count < over
        if count < k:
            low = middle
            under = count
        else:
            high = middle
            over = count
    return float(high)


@inner
def widened(value: float, error: float, rounding: float) -> float:
    """The largest entry whose true value could be as small as that of an entry `value`."""
    return (value * (1 + 2 * rounding) + 6 * error) / (1 - 2 * rounding)


@inner
def nearest(
    row: Array, least: float, values: Array, query: int, members: Array, error: float, rounding: float, scratch: Array
) -> tuple[int, float]:
    """The nearest member and its exact squared distance between `values`, given the row's least entry."""
    best = -1
    squared = np.inf
    for i in range(collect(row, widened(least, error, rounding), scratch)):
        member = members[scratch[i]]
        distance = squared_distance(values, query, member) if rounding else least
        if distance < squared * (1 - TIE) or (distance <= squared * (1 + TIE) and member < best):
            best = member
            squared = distance
    return best, squared


@inner
def k_nearest(
    row: Array,
    least: float,
    values: Array,
    query: int,
    members: Array,
    error: float,
    rounding: float,
    k: int,
    out: Array,
    exact: Array,
) -> None:
    """Write the positions of the k nearest members to `out`. `exact` is float64 scratch."""
    edge = _kth(row, least, k)
    found = collect(row, widened(edge, error, rounding), out)
    if found == k:
        return
    # Entries well below the edge are in. Among those near it, true distances and then sample numbers decide.
    certain = (edge * (1 - 2 * rounding) - 6 * error) / (1 + 2 * rounding)
    kept = ZERO
    for i in range(found):
        if row[out[i]] < certain:
            out[kept], out[i] = out[i], out[kept]
            kept += 1
    if kept == k:
        return
    doubtful = out[kept:found]
    _sort_by(doubtful, members)
    for i in range(len(doubtful)):
        exact[i] = squared_distance(values, query, members[doubtful[i]]) if rounding else edge
    keep_least(exact[: len(doubtful)], k - kept, doubtful)


@inner
def _sort_by(positions: Array, keys: Array) -> None:
    """Shell's sort."""
    gap = len(positions)
    while gap > 1:
        gap = (gap + 1) // 3
        for i in range(gap, len(positions)):
            moving = positions[i]
            place = i
            while place >= gap and keys[positions[place - gap]] > keys[moving]:
                positions[place] = positions[place - gap]
                place -= gap
            positions[place] = moving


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
