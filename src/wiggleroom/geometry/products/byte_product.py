"""Exact squared distances between byte vectors, with the processor's integer multiply-add.

AVX-512's `vpdpbusd` does four times the products of a float32 instruction of its width, and AVX2's `vpmaddwd`
twice. NumPy has no product that uses either, so the innermost tile is written here as LLVM instructions. Other
processors take the float32 product, with identical results.
"""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wiggleroom._core.jit import CPU_FEATURES, Untyped, kernel
from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array

_FEATURES = CPU_FEATURES.split(",")
VNNI = "+avx512vnni" in _FEATURES
AVAILABLE = VNNI or ("+avx2" in _FEATURES and "+avx512f" not in _FEATURES)  # 512-bit floats match AVX2's integers.

# A tile's sums fill 24 of AVX-512's 32 registers, or 12 of AVX2's 16. Each 32-bit lane takes 4 bytes or 2 shorts.
_ROWS = 6
_VECTORS, _LANES, _PER_WORD = (4, 16, 4) if VNNI else (2, 8, 2)
_ELEMENT = np.uint8 if VNNI else np.int16
_COLUMNS = _VECTORS * _LANES
_CACHED_BYTES = 300_000  # of rows, to stay in the second-level cache
_PACKED_BYTES = 4 << 20  # of columns at a time


def padded(rows: int, columns: int) -> tuple[int, int]:
    """A block's shape in whole tiles."""
    return -(-rows // _ROWS) * _ROWS, -(-columns // _COLUMNS) * _COLUMNS


def squared_distances(values: Array, rows: Array, columns: Array, out: Array) -> Array:
    """Fill an int32 array of the padded shape with |x - y|²."""
    words = -(-values.shape[1] // _PER_WORD)
    height, width = out.shape
    left = np.zeros((height, _PER_WORD * words), _ELEMENT)
    left_terms = np.zeros(height, np.int32)
    _gather(values, rows, 0, left, left_terms)
    panels_per_step = max(1, _PACKED_BYTES // (4 * words * _COLUMNS))
    step = min(width, panels_per_step * _COLUMNS)
    right = np.zeros((step, _PER_WORD * words), _ELEMENT)
    right_terms = np.zeros(step, np.int32)
    for start in range(0, width, step):
        stop_if_asked()
        _gather(values, columns[start : start + step], 128, right, right_terms)
        panels = right.view(np.int32).reshape(-1, _COLUMNS, words)[: (width - start) // _COLUMNS]
        packed = np.ascontiguousarray(panels.transpose(0, 2, 1))
        _multiply(left.view(np.int32), left_terms, packed, right_terms, out, start)
    return out


@kernel
def _gather(values: Array, rows: Array, shift: int, out: Array, terms: Array) -> None:
    """VNNI takes unsigned x and signed y - 128. Then |x - y|² = Σx(x - 256) + Σy² - 2x·(y - 128)."""
    offset = np.int16(0 if shift else 256)
    for i in range(len(rows)):
        source = values[rows[i]]
        target = out[i]
        total = np.int32(0)
        for f in range(len(source)):
            target[f] = source[f] - shift
            total = np.int32(total + np.int32(source[f]) * np.int32(source[f] - offset))
        terms[i] = total


@kernel
def _multiply(left: Array, left_terms: Array, packed: Array, right_terms: Array, out: Array, start: int) -> None:
    words = left.shape[1]
    band = max(1, _CACHED_BYTES // (4 * words * _ROWS)) * _ROWS
    for top in range(0, len(left), band):
        for panel in range(len(packed)):
            column = panel * _COLUMNS
            for row in range(top, min(top + band, len(left)), _ROWS):
                corner = out[row, start + column :]
                _tile(left[row], packed[panel], left_terms[row:], right_terms[column:], corner, words, out.shape[1])


def _type_tile(
    _: Untyped,
    left: Untyped,
    right: Untyped,
    row_terms: Untyped,
    terms: Untyped,
    out: Untyped,
    words: Untyped,
    stride: Untyped,
) -> Untyped:
    return types.void(left, right, row_terms, terms, out, types.intp, types.intp), _emit_tile


def _multiply_add(builder: Untyped, total: Untyped, row: Untyped, column: Untyped) -> Untyped:
    if VNNI:
        name = "llvm.x86.avx512.vpdpbusd.512"
        operands = [total, row, column]
    else:
        shorts = ir.VectorType(ir.IntType(16), 2 * _LANES)
        name = "llvm.x86.avx2.pmadd.wd"
        operands = [builder.bitcast(row, shorts), builder.bitcast(column, shorts)]
    signature = ir.FunctionType(total.type, [operand.type for operand in operands])
    result = builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)
    return result if VNNI else builder.add(total, result)


def _emit_tile(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> None:
    vector = ir.VectorType(ir.IntType(32), _LANES)
    arrays = zip(signature.args[:5], args[:5], strict=True)
    pointers = [context.make_array(kind)(context, builder, value).data for kind, value in arrays]
    left, right, row_terms, column_terms, out = pointers
    words, stride = args[5:]

    def at(base: Untyped, index: Untyped, times: int, plus: Untyped) -> Untyped:
        return builder.gep(base, [builder.add(builder.mul(index, index.type(times)), plus)])

    def lanes(base: Untyped, index: Untyped, times: int, v: int) -> Untyped:
        return builder.bitcast(at(base, index, times, index.type(v * _LANES)), vector.as_pointer())

    def spread(pointer: Untyped) -> Untyped:
        one = builder.insert_element(vector(None), builder.load(pointer), ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, vector(None))

    sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(_VECTORS)] for _ in range(_ROWS)]
    with cgutils.for_range(builder, words) as loop:
        columns = [builder.load(lanes(right, loop.index, _COLUMNS, v), align=4) for v in range(_VECTORS)]
        for r, totals in enumerate(sums):
            row = spread(at(left, words, r, loop.index))
            for total, column in zip(totals, columns, strict=True):
                builder.store(_multiply_add(builder, builder.load(total), row, column), total)
    for r, totals in enumerate(sums):
        row_term = spread(builder.gep(row_terms, [words.type(r)]))
        for v, total in enumerate(totals):
            dot = builder.load(total)
            terms = builder.add(row_term, builder.load(lanes(column_terms, words, 0, v), align=4))
            builder.store(builder.sub(terms, builder.add(dot, dot)), lanes(out, stride, r, v), align=4)


_tile = intrinsic(_type_tile)
