"""A panel's Gram matrix in one byte for each pair of classmates, since reading rows is what the screen waits for.

With m_i a member's mean squared distance to its class, row j holds `m_i - D_ij`, rounded down to one of 256 evenly
spaced values. That is twice the product of the two members' offsets from the centroid, up to a constant of the row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import kernel, reduction
from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.lanes import aligned, lesser

LANES = 32  # Rows are padded to a multiple of this.
_ROWS_AT_ONCE = 1024


class Outline(NamedTuple):
    mean: Array  # m, for each member
    low: Array  # what a member's row means by 0
    step: Array  # and by each 1 more
    codes: Array
    spread: Array  # each class's mean squared distance to its centroid
    widest_step: Array  # of each class

    @classmethod
    def of(cls, gram: Array, starts: Array) -> Outline:
        """Without a Gram matrix it has no codes, and tells nothing."""
        sizes = np.diff(starts)
        width = padded(sizes.max())
        codes = aligned(len(gram) * width // 4).view(np.uint8).reshape(len(gram), width)
        mean, low, step = np.zeros((3, starts[-1]), np.float32)
        outline = cls(mean, low, step, codes, np.zeros(len(sizes)), np.zeros(len(sizes)))
        if not len(gram):
            return outline
        spans = np.repeat(np.column_stack([starts[:-1], starts[1:]]), sizes, axis=0)
        _take_means(gram, spans, mean)
        for top in range(0, len(gram), _ROWS_AT_ONCE):
            stop_if_asked()
            _encode(gram, spans, top, min(top + _ROWS_AT_ONCE, len(gram)), outline)
        present = np.flatnonzero(sizes)
        outline.spread[present] = np.add.reduceat(mean, starts[present], dtype=np.float64) / sizes[present] / 2
        outline.widest_step[present] = np.maximum.reduceat(step, starts[present])
        return outline


def padded(members: int) -> int:
    return -(-int(members) // LANES) * LANES


@reduction
def _mean(row: Array) -> float:
    total = 0.0
    for i in range(len(row)):
        total += row[i]
    return total / len(row)


@kernel
def _take_means(gram: Array, spans: Array, out: Array) -> None:
    for j in range(len(gram)):
        out[j] = _mean(gram[j, spans[j, 0] : spans[j, 1]])


@reduction
def _encode_row(between: Array, mean: Array, out: Array) -> tuple[np.float32, np.float32]:
    low = negated_high = np.float32(3e38)
    for i in range(len(between)):
        value = mean[i] - np.float32(between[i])
        low = lesser(value, low)
        negated_high = lesser(-value, negated_high)
    step = max((-negated_high - low) / np.float32(255), np.float32(1e-20))
    per_step = np.float32(1) / step
    for i in range(len(between)):
        code = np.int32((mean[i] - np.float32(between[i]) - low) * per_step)
        out[i] = min(max(code, np.int32(0)), np.int32(255))
    for i in range(len(between), len(out)):
        out[i] = 0
    return low, step


@kernel
def _encode(gram: Array, spans: Array, top: int, stop: int, out: Outline) -> None:
    for j in range(top, stop):
        first, last = spans[j, 0], spans[j, 1]
        out.low[j], out.step[j] = _encode_row(gram[j, first:last], out.mean[first:], out.codes[j])
