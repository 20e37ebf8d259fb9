"""Exact squared distances between byte vectors, with the processor's integer multiply-add.

VNNI's `vpdpbusd` does four times the products of a float32 instruction of its width, and `vpmaddwd` twice. NumPy
has no product that uses either, so the innermost tile is written here as LLVM instructions. It passes over the
features in which all of its rows or all of its columns are zero, such as the background of images. Other processors
take the float32 product, with identical results.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wiggleroom._core.jit import CPU_FEATURES, Untyped, kernel
from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.lanes import aligned, data_of, spread, vector_at


class Tile(NamedTuple):
    """How one kind of processor multiplies. The sums fill 24 of AVX-512's 32 registers, or 12 of AVX2's 16."""

    feature: str
    instruction: str
    element: type[np.integer]  # A word, which is one 32-bit lane, takes 4 bytes or 2 shorts.
    lanes: int
    vectors: int

    @property
    def columns(self) -> int:
        return self.lanes * self.vectors


TILES = (  # the fastest first
    Tile("+avx512vnni", "llvm.x86.avx512.vpdpbusd.512", np.uint8, lanes=16, vectors=4),
    Tile("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", np.int16, lanes=16, vectors=4),
    Tile("+avx2", "llvm.x86.avx2.pmadd.wd", np.int16, lanes=8, vectors=2),
)
SUPPORTED = [tile for tile in TILES if tile.feature in CPU_FEATURES.split(",")]
AVAILABLE = bool(SUPPORTED)
VNNI = TILES[0] in SUPPORTED

_TILE = SUPPORTED[0] if SUPPORTED else TILES[-1]
_ROWS = 6
_CACHED_BYTES = 300_000  # of rows, to stay in the second-level cache
_PACKED_BYTES = 4 << 20  # of columns at a time


class _Packed(NamedTuple):
    """Samples in groups of a tile's height or width."""

    words: Array  # (groups, words, samples of a group)
    in_use: Array  # (groups, words / 64): a bit for each word that is not zero in the whole group
    terms: Array  # what each sample adds to its distances


def padded(rows: int, columns: int) -> tuple[int, int]:
    """A block's shape in whole tiles."""
    return -(-rows // _ROWS) * _ROWS, -(-columns // _TILE.columns) * _TILE.columns


def squared_distances(values: Array, rows: Array, columns: Array, out: Array) -> Array:
    """Fill an int32 array of the padded shape with |x - y|²."""
    # VNNI takes unsigned x and signed y - s. Then |x - y|² = Σx(x - 2s) + Σy² - 2x·(y - s).
    shift = 128 if _TILE.element is np.uint8 else 0
    left = _packed(values, rows, _ROWS, 0, 2 * shift)
    sample_bytes = 4 * left.words.shape[1]
    band = max(1, _CACHED_BYTES // (sample_bytes * _ROWS))
    step = _TILE.columns * max(1, _PACKED_BYTES // (sample_bytes * _TILE.columns))
    for start in range(0, len(columns), step):
        stop_if_asked()
        _multiply(left, _packed(values, columns[start : start + step], _TILE.columns, shift, 0), band, out, start)
    return out


def _packed(values: Array, rows: Array, group: int, shift: int, offset: int) -> _Packed:
    groups = -(-len(rows) // group)
    words = -(-values.shape[1] * np.dtype(_TILE.element).itemsize // 4)
    packed = _Packed(
        aligned(groups * words * group).reshape(groups, words, group),
        np.zeros((groups, -(-words // 64)), np.int64),
        np.empty(groups * group, np.int32),
    )
    row, union = np.zeros((2, words), np.int32)
    _pack(values, rows, shift, offset, row.view(_TILE.element), row, union, packed)
    return packed


@kernel
def _pack(
    values: Array, rows: Array, shift: int, offset: int, elements: Array, words: Array, union: Array, out: _Packed
) -> None:
    """`elements` and `words` are two views of one buffer. The last sample fills up the last group."""
    size = out.words.shape[2]
    for group in range(len(out.words)):
        for place in range(size):
            source = values[rows[min(group * size + place, len(rows) - 1)]]
            total = np.int32(0)
            for f in range(len(source)):
                elements[f] = source[f] - shift
                total = np.int32(total + np.int32(source[f]) * np.int32(source[f] - offset))
            out.terms[group * size + place] = total
            for word in range(len(words)):
                union[word] |= words[word]
            for word in range(len(words)):
                out.words[group, word, place] = words[word]
        for word in range(len(words)):
            out.in_use[group, word >> 6] |= np.int64(union[word] != 0) << (word & 63)
            union[word] = 0


@kernel
def _multiply(left: _Packed, right: _Packed, band: int, out: Array, start: int) -> None:
    for top in range(0, len(left.words), band):
        for j in range(len(right.words)):
            column = j * right.words.shape[2]
            columns = (right.words[j], right.in_use[j], right.terms[column:])
            for i in range(top, min(top + band, len(left.words))):
                rows = (left.words[i], left.in_use[i], left.terms[i * _ROWS :])
                _tile(rows, columns, out[i * _ROWS, start + column :], left.in_use.shape[1], out.shape[1])


def _type_tile(_: Untyped, rows: Untyped, columns: Untyped, out: Untyped, runs: Untyped, stride: Untyped) -> Untyped:
    return types.void(rows, columns, out, types.intp, types.intp), _emit_tile


def _multiply_add(builder: Untyped, total: Untyped, row: Untyped, column: Untyped) -> Untyped:
    accumulates = _TILE.element is np.uint8
    if accumulates:
        operands = [total, row, column]
    else:
        shorts = ir.VectorType(ir.IntType(16), 2 * _TILE.lanes)
        operands = [builder.bitcast(row, shorts), builder.bitcast(column, shorts)]
    signature = ir.FunctionType(total.type, [operand.type for operand in operands])
    result = builder.call(cgutils.get_or_insert_function(builder.module, signature, _TILE.instruction), operands)
    return result if accumulates else builder.add(total, result)


@contextmanager
def _set_bits(builder: Untyped, bits: Untyped) -> Iterator[Untyped]:
    """A loop over the numbers of the bits that are set."""
    remaining = cgutils.alloca_once_value(builder, bits)
    test, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(remaining)
    builder.cbranch(builder.icmp_unsigned("!=", bits, bits.type(0)), body, done)
    builder.position_at_end(body)
    yield builder.cttz(bits, cgutils.true_bit)
    builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), remaining)
    builder.branch(test)
    builder.position_at_end(done)


def _emit_tile(context: Untyped, builder: Untyped, signature: Untyped, args: Untyped) -> None:
    vector = ir.VectorType(ir.IntType(32), _TILE.lanes)
    runs, stride = args[3:]
    number = runs.type

    def group(at: int) -> list[Untyped]:
        arrays = zip(signature.args[at], cgutils.unpack_tuple(builder, args[at]), strict=True)
        return [data_of(context, builder, kind, array) for kind, array in arrays]

    left, left_in_use, row_terms = group(0)
    right, right_in_use, column_terms = group(1)
    out = data_of(context, builder, signature.args[2], args[2])

    def entry(data: Untyped, at: int) -> Untyped:
        return builder.load(builder.gep(data, [number(at)]))

    def vectors(data: Untyped) -> list[Untyped]:
        return [vector_at(builder, vector, data, number(v * _TILE.lanes)) for v in range(_TILE.vectors)]

    def row_of(data: Untyped, row: Untyped, width: Untyped) -> Untyped:
        return builder.gep(data, [builder.mul(row, width)])

    sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(_TILE.vectors)] for _ in range(_ROWS)]
    with cgutils.for_range(builder, runs) as run:
        in_use = [builder.load(builder.gep(bits, [run.index])) for bits in (left_in_use, right_in_use)]
        left_run = row_of(left, run.index, number(64 * _ROWS))
        right_run = row_of(right, run.index, number(64 * _TILE.columns))
        with _set_bits(builder, builder.and_(*in_use)) as word:
            rows = row_of(left_run, word, number(_ROWS))
            columns = [builder.load(at, align=4) for at in vectors(row_of(right_run, word, number(_TILE.columns)))]
            for r, totals in enumerate(sums):
                row = spread(builder, vector, entry(rows, r))
                for total, column in zip(totals, columns, strict=True):
                    builder.store(_multiply_add(builder, builder.load(total), row, column), total)
    for r, totals in enumerate(sums):
        row_term = spread(builder, vector, entry(row_terms, r))
        targets = vectors(row_of(out, number(r), stride))
        for total, column_term, target in zip(totals, vectors(column_terms), targets, strict=True):
            dot = builder.load(total)
            terms = builder.add(row_term, builder.load(column_term, align=4))
            builder.store(builder.sub(terms, builder.add(dot, dot)), target, align=4)


_tile = intrinsic(_type_tile)
