"""The screen's inner loop, in 16-bit fixed point, as LLVM instructions for any processor."""

from __future__ import annotations

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wiggleroom._core.jit import Untyped
from wiggleroom.geometry.hull.outline import LANES
from wiggleroom.geometry.products.lanes import data_of, spread, vector_at

ONE = 1 << 16  # A share is a multiple of 1 / ONE, and every product with one is rounded down.
SHARES_ROOM = 3 * LANES

_BYTES, _SHORTS, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 16, 32))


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
