"""The serial kernels of the Chebyshev search.

A distance bound turns each of the query's codes into a window. One vector instruction tests one feature of
64 candidates against its window, and the query's features are tried in the order in which they are likely to
reject. A few dozen of them usually reject a whole chunk; the rare survivor is measured in full.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from wiggleroom._core.jit import ZERO, Untyped, inlined, inner, kernel
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Margins, Nearest
from wiggleroom.geometry.linf.codes import CHUNK, LANES, Codes

_MOST_TESTS = 128
_ROUND = 8  # tests between looks at whether any candidate is left
TILE = 8 * CHUNK  # candidates that stay in the cache while the queries pass


class Sieves(NamedTuple):
    """One row for each query."""

    features: Array  # (queries, tests): those to test, in order
    windows: Array  # (queries, tests, 2), for the level in `levels`
    levels: Array
    chosen_for: Array  # the distance that the features were chosen for
    masks: Array  # shared by all queries: a bit for each surviving member of a chunk
    scores: Array  # shared scratch for choosing features

    @classmethod
    def allocate(cls, queries: int, features: int) -> Sieves:
        tests = min(-(-features // _ROUND) * _ROUND, _MOST_TESTS)
        return cls(
            np.zeros((queries, tests), np.uint32),
            np.zeros((queries, tests, 2), np.uint8),
            np.full(queries, -1),
            np.zeros(queries),
            np.zeros(CHUNK // LANES, np.uint64),
            np.zeros(tests, np.int64),
        )


def _type_inside(_: Untyped, array: Untyped, at: Untyped, low: Untyped, span: Untyped) -> Untyped:
    """Bit i says whether low <= array[at + i] <= low + span. Numba itself would widen the bytes."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        vector = ir.VectorType(ir.IntType(8), LANES)
        first = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        everywhere = ir.VectorType(ir.IntType(32), LANES)(None)

        def spread(byte: Untyped) -> Untyped:
            one = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            return builder.shuffle_vector(one, vector(None), everywhere)

        lows = spread(args[2])
        spans = spread(args[3])
        candidates = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        above = builder.sub(candidates, lows)
        return builder.bitcast(builder.icmp_unsigned("<=", above, spans), ir.IntType(LANES))

    return types.uint64(array, types.intp, types.uint8, types.uint8), emit


_inside = intrinsic(_type_inside)


@inner
def _between(start: int, stop: int) -> np.uint64:
    """The bits from `start` up to `stop`, as far as they lie in one word."""
    ones = ~np.uint64(0)
    if stop <= 0 or start >= LANES:
        return np.uint64(0)
    return np.uint64((ones << np.uint64(max(start, 0))) & (ones >> np.uint64(max(LANES - stop, 0))))


@inner
def _choose_features(codes: Codes, query: int, level: int, features: Array, scores: Array) -> None:
    """Take the feature that rejects most from each run of adjacent ones, which tend to reject the same."""
    row = codes.rows[query]
    windows = codes.windows[level]
    tests = len(features)
    for t in range(tests):
        best = 1 << 62
        start = t * len(row) // tests
        for f in range(start, max((t + 1) * len(row) // tests, start + 1)):
            low = np.uint64(windows[row[f], 0])
            span = np.uint64(windows[row[f], 1])
            passing = np.int64(codes.below[f, low + span + np.uint64(1)]) - np.int64(codes.below[f, low])
            best = min(best, int(passing) << 32 | f)
        scores[t] = best
    for t in range(tests):
        score = scores[t]
        place = np.uint64(0)
        for other in range(tests):
            place += np.uint64(scores[other] < score)
        features[place] = score & 0xFFFFFFFF


@inner
def _aim(codes: Codes, sieves: Sieves, i: int, query: int, level: int) -> None:
    """Set the query's windows. Its features are chosen for a somewhat tighter bound, which they then last to."""
    features = sieves.features[i]
    windows = sieves.windows[i]
    if sieves.levels[i] < 0 or codes.levels[level] < 0.9 * sieves.chosen_for[i]:
        tighter = max(_level(codes.levels, 0.9 * codes.levels[level], level < 0), 0)
        sieves.chosen_for[i] = codes.levels[tighter]
        _choose_features(codes, query, tighter, features, sieves.scores)
    sieves.levels[i] = level
    row = codes.rows[query]
    table = codes.windows[level]
    for t in range(len(features)):
        windows[t, 0] = table[row[features[t]], 0]
        windows[t, 1] = table[row[features[t]], 1]


@inlined
def _sift(codes: Codes, sieves: Sieves, i: int, query: int, level: int, at: int, start: int, stop: int) -> bool:
    """Mark which members of the chunk `at`, between `start` and `stop`, may be within `level` of the query."""
    features = sieves.features[i]
    windows = sieves.windows[i]
    if sieves.levels[i] != level:
        _aim(codes, sieves, i, query, level)
    origin = at * codes.rows.shape[1]
    start = start - at
    stop = stop - at
    a = _between(start, stop)
    b = _between(start - LANES, stop - LANES)
    c = _between(start - 2 * LANES, stop - 2 * LANES)
    d = _between(start - 3 * LANES, stop - 3 * LANES)
    for first in range(0, len(features), _ROUND):
        for step in range(_ROUND):
            t = np.uint64(first + step)
            place = origin + features[t] * CHUNK
            low = windows[t, 0]
            span = windows[t, 1]
            a &= _inside(codes.columns, place, low, span)
            b &= _inside(codes.columns, place + LANES, low, span)
            c &= _inside(codes.columns, place + 2 * LANES, low, span)
            d &= _inside(codes.columns, place + 3 * LANES, low, span)
        if not a | b | c | d:
            return False
    sieves.masks[0] = a
    sieves.masks[1] = b
    sieves.masks[2] = c
    sieves.masks[3] = d
    return True


@inner
def _any(masks: Array) -> bool:
    return bool(masks[0] | masks[1] | masks[2] | masks[3])


@inner
def _take(masks: Array) -> int:
    """Unmark the first marked place, and return it."""
    word = 0
    while not masks[word]:
        word += 1
    place = word * LANES + np.int64(trailing_zeros(masks[word]))
    masks[word] &= masks[word] - np.uint64(1)
    return int(place)


@inner
def _distance(codes: Codes, i: int, j: int, bound: float) -> float:
    """The exact distance, or any part of it that already exceeds the bound."""
    largest = 0.0
    if len(codes.real):
        x = codes.real[i]
        y = codes.real[j]
        for f in range(len(x)):
            gap = abs(np.float64(x[f]) - np.float64(y[f]))
            if gap > largest:  # False for -inf less -inf.
                largest = gap
                if gap > bound:
                    break
        return largest
    for first in range(0, codes.rows.shape[1], 32):
        a = codes.rows[i, first : first + 32]
        b = codes.rows[j, first : first + 32]
        rank = np.uint16(0)
        for f in range(len(a)):
            rank = max(rank, codes.ranks[a[f], b[f]])
        largest = max(largest, codes.levels[rank])
        if largest > bound:
            break
    return largest


@inner
def _level(levels: Array, bound: float, inclusive: bool) -> int:
    """The last level below the bound, or up to it; -1 if there is none."""
    low = 0
    high = len(levels)
    while low < high:
        middle = (low + high) >> 1
        level = levels[np.uint64(middle)]
        below = (level < bound) | (inclusive & (level == bound))
        low = middle + 1 if below else low
        high = high if below else middle
    return low - 1


@inner
def _precedes(member: int, neighbor: int) -> bool:
    return member < neighbor or neighbor < 0


@kernel
def seed(codes: Codes, queries: Array, best: Nearest) -> None:
    """Measure the neighbours that `best` starts with."""
    for i in range(len(queries)):
        if best.neighbor[i] >= 0:
            best.distance[i] = _distance(codes, queries[i], best.neighbor[i], np.inf)


@kernel
def improve(
    codes: Codes,
    members: Array,
    spans: Array,
    queries: Array,
    labels: Array,
    own: bool,
    best: Nearest,
    margins: Margins,
    sieves: Sieves,
) -> None:
    """Improve the queries' nearest samples, and the margins, with the members in (class, start, stop) spans.

    Queries and members ascend within a class, so a margin's first witness is the lowest, and a candidate need
    only tie with a query's best while its index is lower.
    """
    for i in range(len(queries)):
        query = queries[i]
        row = labels[i] - labels[0]
        for s in range(len(spans)):
            number = spans[s, 0]
            start = spans[s, 1]
            stop = spans[s, 2]
            if (number == labels[i]) != own:
                continue
            level = ZERO
            stale = True
            ties = False
            margin = 0.0
            unset = False
            if len(margins.distance):
                margin = margins.distance[row, number]
                unset = margins.sample[row, number] < 0
            while start < stop:
                if stale:
                    ties = _precedes(members[start], best.neighbor[i]) and best.distance[i] >= margin
                    level = _level(codes.levels, max(best.distance[i], margin), unset or ties)
                    stale = False
                if level < 0:
                    break
                at = start // CHUNK * CHUNK
                first = start
                start = at + CHUNK
                if not _sift(codes, sieves, i, query, level, at, first, stop):
                    continue
                while _any(sieves.masks) and not stale:
                    position = at + _take(sieves.masks)
                    member = members[position]
                    distance = _distance(codes, query, member, max(best.distance[i], margin))
                    lower = _precedes(member, best.neighbor[i])
                    stale = ties and not lower
                    if distance < best.distance[i] or (distance == best.distance[i] and lower):
                        best.distance[i] = distance
                        best.neighbor[i] = member
                        stale = True
                    if distance < margin or unset:
                        margin = distance
                        margins.distance[row, number] = distance
                        margins.sample[row, number] = query
                        margins.neighbor[row, number] = member
                        unset = False
                        stale = True
                    if stale:  # Sift the rest of the chunk again, with the tighter windows.
                        start = position + 1


@kernel
def within(
    codes: Codes, members: Array, queries: Array, starts: Array, stop: int, bound: float, sieves: Sieves, out: Array
) -> int:
    """Write (query number, member position) for each member from `starts[i]` to `stop` within the bound."""
    count = 0
    level = _level(codes.levels, bound, bound >= 0)
    for i in range(len(queries)):
        for at in range(starts[i] // CHUNK * CHUNK, stop, CHUNK):
            if _sift(codes, sieves, i, queries[i], level, at, starts[i], stop):
                while _any(sieves.masks):
                    place = _take(sieves.masks)
                    if _distance(codes, queries[i], members[at + place], bound) <= bound:
                        out[0, count] = i
                        out[1, count] = at + place
                        count += 1
    return count


@kernel
def lower_triangle(codes: Codes, first: int, out: Array) -> None:
    """Write the distances from the samples from `first` on to all earlier ones."""
    for i in range(len(out)):
        for j in range(first + i):
            out[i, j] = _distance(codes, first + i, j, np.inf)
