"""Cheap lower bounds on the distance to a whole class's hull, which hold for every k.

They are the Gram solver's bound along a rough direction: first that to the class's centroid, then that after some
Frank-Wolfe steps. Those read the class's outline, and keep the slopes in 16 bits. Every rounding is counted.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wiggleroom._core.jit import Untyped, inner, reduction
from wiggleroom._core.types import Array
from wiggleroom.geometry.hull.outline import LANES, Outline, padded
from wiggleroom.geometry.products.lanes import aligned, data_of, lesser, spread, vector_at
from wiggleroom.geometry.products.select import first_up_to

ONE = 1 << 16  # A share is a multiple of 1 / ONE, and every product with one is rounded down.
SHARES_ROOM = 3 * LANES

_BYTES, _SHORTS, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 16, 32))
_STEPS = 40
_ROUNDING = 2.0**-17  # far more than the few operations in float32 can lose
_CODED_TICKS = 32_000  # span the widest row of an outline
_BASE_TICKS = 33_000  # A base is cut to this, which leaves room for a row within 16 bits.
_CAUTION = 0.85  # A shorter step than the best for the upper bound is better for the lower one.
_STILL_TO_GAIN = 0.2  # The upper bound nearly always falls by at least this share of its gap.


def _type_blend(_: Untyped, slopes: Untyped, base: Untyped, codes: Untyped, shares: Untyped, room: Untyped) -> Untyped:
    """With `shares` as (keep, take, step), set `slopes = keep·slopes + take·(base + step·256·codes)`.

    Returns the least of them. `slopes` is a whole number of vectors long, and `room` is scratch.
    """
    return types.uint16(slopes, base, codes, types.UniTuple(types.uint16, 3), room), _emit_blend


def _emit_blend(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
    slopes, base, codes, room = (data_of(context, builder, signature.args[at], args[at]) for at in (0, 1, 2, 4))
    length = context.make_array(signature.args[0])(context, builder, args[0]).nitems
    number = length.type
    # Shares in registers would be widened once, before the loop, and LLVM would then miss the 16-bit multiplication.
    keep, take, step = places = [vector_at(builder, _SHORTS, room, number(at * LANES)) for at in range(3)]
    for share, place in zip(cgutils.unpack_tuple(builder, args[3]), places, strict=True):
        builder.store(spread(builder, _SHORTS, share), place, align=2)

    def times(share: Untyped, values: Untyped) -> Untyped:
        product = builder.mul(builder.zext(builder.load(share, align=2), _WIDE), builder.zext(values, _WIDE))
        return builder.trunc(builder.lshr(product, _WIDE([16] * LANES)), _SHORTS)

    least = cgutils.alloca_once_value(builder, _SHORTS([-1] * LANES))
    with cgutils.for_range_slice(builder, number(0), length, number(LANES)) as (first, _):
        row = builder.zext(builder.load(vector_at(builder, _BYTES, codes, first), align=1), _SHORTS)
        towards = builder.load(vector_at(builder, _SHORTS, base, first), align=2)
        towards = builder.add(towards, times(step, builder.shl(row, _SHORTS([8] * LANES))))
        target = vector_at(builder, _SHORTS, slopes, first)
        new = builder.add(times(keep, builder.load(target, align=2)), times(take, towards))
        builder.store(new, target, align=2)
        held = builder.load(least)
        builder.store(builder.select(builder.icmp_unsigned("<", new, held), new, held), least)
    kind = ir.FunctionType(_SHORTS.element, [_SHORTS])
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.umin.v{LANES}i16")
    return builder.call(reduce, [builder.load(least)])


blend = intrinsic(_type_blend)


class Survey(NamedTuple):
    """What one pass over a query's row of a block tells about each class, in the block's units."""

    least: Array  # entry
    mean: Array
    least_base: Array  # A member's base is its entry less its mean in the outline.
    room: Array  # at most the squared distance to the hull, given an outline


class Scratch(NamedTuple):
    """Bases and slopes are in ticks above the least base, and a slope here is twice the solver's, less a constant."""

    base: Array
    slopes: Array
    shares: Array

    @classmethod
    def allocate(cls, members: int) -> Scratch:
        sizes = (padded(members), padded(members), SHARES_ROOM)
        return cls._make(aligned(size // 2).view(np.uint16) for size in sizes)


@reduction
def survey(row: Array, starts: Array, outline: Outline, error: float, rounding: float, out: Survey) -> None:
    rounding += _ROUNDING
    shrink = np.float32(1 - 4 * rounding)
    for column in range(len(starts) - 1):
        start = np.uint64(starts[column])
        stop = np.uint64(starts[column + 1])
        if start == stop:
            continue
        least = row[start]
        base = np.float32(3e38)
        total = 0.0
        for i in range(start, stop):
            least = lesser(row[i], least)
            base = lesser(shrink * np.float32(row[i]) - outline.mean[i], base)
            total += row[i]
        mean = total / (stop - start)
        slack = 5 * error + 4 * rounding * mean
        along = (base + mean) / 2 - slack
        out.least[column] = least
        out.mean[column] = mean
        out.least_base[column] = base
        out.room[column] = along * along / (mean - outline.spread[column] + slack) if along > 0 else 0.0


@reduction
def _start(row: Array, mean: Array, shrink: float, least_base: float, tick: float, base: Array, slopes: Array) -> int:
    """At the centroid, where the slopes are the bases. Returns the least."""
    factor = np.float32(shrink)
    lowest = np.float32(least_base)
    per_tick = np.float32(1 / tick)
    least = np.int32(_BASE_TICKS)
    for i in range(len(row)):
        real = (factor * np.float32(row[i]) - mean[i] - lowest) * per_tick
        ticks = np.int32(-lesser(-lesser(real, np.float32(_BASE_TICKS)), np.float32(0)))
        slopes[i] = base[i] = ticks
        least = lesser(ticks, least)
    for i in range(len(row), len(slopes)):
        slopes[i] = base[i] = _BASE_TICKS
    return int(least)


@inner
def clears(
    row: Array,
    outline: Outline,
    start: int,
    column: int,
    seen: Survey,
    cutoff: float,
    error: float,
    rounding: float,
    scratch: Scratch,
) -> bool:
    """Whether some steps, each a pass over one row of the outline, prove the class's hull farther than `cutoff`."""
    rounding += _ROUNDING
    mean = seen.mean[column]  # Σ w_i δ_i
    length = mean - outline.spread[column]  # |p - q|², or more
    if min(length, seen.least[column]) <= cutoff * cutoff:
        return False
    tick = max(255 * outline.widest_step[column] / _CODED_TICKS, _ROUNDING * mean)
    slopes = scratch.slopes[: -(-len(row) // LANES) * LANES]
    ticks = _start(row, outline.mean[start:], 1 - 4 * rounding, seen.least_base[column], tick, scratch.base, slopes)
    low = 0.0  # Σ w_j low_j
    lost = tick  # the most by which a slope has been rounded down
    for step in range(_STEPS):
        least = (seen.least_base[column] + (ticks - 1) * tick + low + mean) / 2
        slack = 5 * error + 4 * rounding * mean
        if least - slack > cutoff * math.sqrt(length + slack):
            return True
        if step == 0 and seen.least[column] < length:  # The nearest member is a better start.
            vertex = first_up_to(row, seen.least[column])
            own = float(row[vertex])
            slope = length
            share = 1.0
        else:
            vertex = first_up_to(slopes, ticks)
            if scratch.base[vertex] == _BASE_TICKS:
                break
            own = float(row[vertex])
            slope = least + lost / 2 + tick + 4 * rounding * own  # at least the vertex's
            if slope >= min(length, own) or length - _STILL_TO_GAIN * (length - slope) <= cutoff * cutoff:
                break
            share = _CAUTION * (length - slope) / (length - 2 * slope + own)
        taken = min(max(int(share * ONE), 1), ONE - 1)
        code_step = outline.step[start + vertex]
        shares = (np.uint16(ONE - taken), np.uint16(taken), np.uint16(256 * code_step / tick))
        ticks = int(blend(slopes, scratch.base, outline.codes[start + vertex], shares, scratch.shares))
        take = taken / ONE
        keep = 1 - take
        length = keep * keep * length + 2 * keep * take * slope + take * take * own
        mean = keep * mean + take * own
        low = keep * low + take * outline.low[start + vertex]
        lost = keep * lost + take * (code_step + 3 * tick) + 2 * tick
    return False
