"""The few vector operations that LLVM does not find in plain loops, written as its instructions for any processor."""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wiggleroom._core.jit import Untyped
from wiggleroom._core.types import Array

COMPARED = 32  # entries, by one call of `bits_up_to`
SQUARE = 8  # the side of what `transpose_square` copies
_ROWS_AHEAD = 16


def aligned(size: int) -> Array:
    """32-bit entries that start on a cache line, since a vector that straddles two lines costs two loads."""
    spare = np.empty(size + 16, np.int32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size]


def data_of(context: Untyped, builder: Untyped, kind: Untyped, array: Untyped) -> Untyped:
    """The address of an array's first entry."""
    return context.make_array(kind)(context, builder, array).data


def vector_at(builder: Untyped, vector: Untyped, data: Untyped, offset: Untyped) -> Untyped:
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def spread(builder: Untyped, vector: Untyped, value: Untyped) -> Untyped:
    """A vector with `value` in every lane."""
    one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), vector.count)(None))


def _prefetch(builder: Untyped, address: Untyped) -> None:
    """Any address will do: a prefetch never faults."""
    flag = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), flag(0), flag(2), flag(1)])  # read, to L2


def _type_prefetch(_: Untyped, row: Untyped, at: Untyped) -> Untyped:
    """Start to fetch `row[at]` from memory."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> None:
        _prefetch(builder, builder.gep(data_of(context, builder, row, args[0]), [args[1]]))

    return types.void(row, types.intp), emit


def _type_lesser(_: Untyped, a: Untyped, b: Untyped) -> Untyped:
    """The lesser of two finite numbers, in the form that LLVM recognises and vectorises as a reduction."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        if isinstance(a, types.Integer):
            return builder.select(builder.icmp_signed("<", *args), *args)
        return builder.select(builder.fcmp_ordered("<", *args, flags=["fast"]), *args, flags=["fast"])

    return a(a, a), emit


def _type_bits_up_to(_: Untyped, row: Untyped, first: Untyped, bound: Untyped) -> Untyped:
    """Bit i tells whether `row[first + i] <= bound`. The row must be contiguous."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        vector = ir.VectorType(args[2].type, COMPARED)
        entries = builder.load(vector_at(builder, vector, data_of(context, builder, row, args[0]), args[1]), align=1)
        compare = builder.fcmp_ordered
        if isinstance(row.dtype, types.Integer):
            compare = builder.icmp_signed if row.dtype.signed else builder.icmp_unsigned
        passed = compare("<=", entries, spread(builder, vector, args[2]))
        return builder.zext(builder.bitcast(passed, ir.IntType(COMPARED)), ir.IntType(64))

    return (types.int64(row, types.intp, row.dtype), emit) if row.layout == "C" else None


def _type_transpose_square(
    _: Untyped, source: Untyped, source_stride: Untyped, target: Untyped, target_stride: Untyped
) -> Untyped:
    """Transpose the square of 32-bit entries that starts at `source[0]` into the one that starts at `target[0]`."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> None:
        vector = ir.VectorType(ir.IntType(32), SQUARE)

        def rows(kind: Untyped, array: Untyped, stride: Untyped, first: int = 0) -> list[Untyped]:
            data = data_of(context, builder, kind, array)
            offsets = [builder.mul(stride, stride.type(first + r)) for r in range(SQUARE)]
            return [vector_at(builder, vector, data, offset) for offset in offsets]

        for row in rows(source, args[0], args[1], _ROWS_AHEAD):  # The processor does not foresee so long a stride.
            _prefetch(builder, row)
        half = SQUARE // 2
        zips = [vector([start + i // 2 + i % 2 * SQUARE for i in range(SQUARE)]) for start in (0, half)]
        held = [builder.load(row, align=4) for row in rows(source, *args[:2])]
        for _ in range(3):  # Three perfect shuffles transpose eight rows.
            held = [builder.shuffle_vector(held[r], held[r + half], lanes) for r in range(half) for lanes in zips]
        for column, row in zip(held, rows(target, *args[2:]), strict=True):
            builder.store(column, row, align=4)

    return types.void(source, types.intp, target, types.intp), emit


lesser = intrinsic(_type_lesser)
prefetch = intrinsic(_type_prefetch)
bits_up_to = intrinsic(_type_bits_up_to)
transpose_square = intrinsic(_type_transpose_square)
