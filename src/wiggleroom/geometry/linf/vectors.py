"""The two vector operations of the sieve, as LLVM instructions for whatever width the processor has."""

from __future__ import annotations

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wiggleroom._core.jit import Untyped

LANES = 64  # bytes that `any_outside` compares
WORDS = 16  # of 64 bits, in a set
ROUND = 8  # tests that `narrow` applies


def _pointer(context: Untyped, builder: Untyped, kind: Untyped, array: Untyped, at: Untyped) -> Untyped:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _load(builder: Untyped, pointer: Untyped, vector: Untyped) -> Untyped:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def _type_any_outside(_: Untyped, row: Untyped, lows: Untyped, spans: Untyped, at: Untyped) -> Untyped:
    """Whether any of the bytes from `at` on is not between its low and low + span. Numba itself would widen them."""

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        codes, low, span = (
            _load(builder, _pointer(context, builder, kind, array, args[3]), ir.VectorType(ir.IntType(8), LANES))
            for kind, array in zip((row, lows, spans), args, strict=False)
        )
        outside = builder.bitcast(builder.icmp_unsigned(">", builder.sub(codes, low), span), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", outside, ir.IntType(LANES)(0))

    return types.boolean(row, lows, spans, types.intp), emit


def _type_narrow(_: Untyped, masks: Untyped, sets: Untyped, tests: Untyped, first: Untyped) -> Untyped:
    """Intersect `masks` with a round of sets, and count its words that are not empty.

    A test is twice the number of a set, and one more for its complement.
    """

    def emit(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> Untyped:
        word = ir.IntType(64)
        vector = ir.VectorType(word, WORDS)
        target = _pointer(context, builder, masks, args[0], word(0))
        kept = _load(builder, target, vector)
        for step in range(ROUND):
            place = _pointer(context, builder, tests, args[2], builder.add(args[3], word(step)))
            test = builder.zext(builder.load(place), word)
            start = builder.mul(builder.lshr(test, word(1)), word(WORDS))
            flip = builder.insert_element(vector(None), builder.neg(builder.and_(test, word(1))), ir.IntType(32)(0))
            flips = builder.shuffle_vector(flip, vector(None), ir.VectorType(ir.IntType(32), WORDS)(None))
            members = _load(builder, _pointer(context, builder, sets, args[1], start), vector)
            kept = builder.and_(kept, builder.xor(members, flips))
        builder.store(kept, builder.bitcast(target, vector.as_pointer()), align=1)
        filled = builder.bitcast(builder.icmp_unsigned("!=", kept, vector(None)), ir.IntType(WORDS))
        return builder.ctpop(builder.zext(filled, word))

    return types.int64(masks, sets, tests, types.intp), emit


any_outside = intrinsic(_type_any_outside)
narrow = intrinsic(_type_narrow)
