"""Columns of a block as rows, so that one product serves both of its directions."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.jit import kernel
from wiggleroom._core.types import Array
from wiggleroom.geometry.products.lanes import SQUARE, transpose_square


def transpose(block: Array, rows: int, first: int, count: int, out: Array, start: int = 0) -> None:
    """`out[:count, start : start + rows] = block[:rows, first : first + count].T`, for C-ordered 32-bit arrays."""
    _transpose(block.view(np.int32), rows, first, count, out.view(np.int32), start)


@kernel
def _transpose(block: Array, rows: int, first: int, count: int, out: Array, start: int) -> None:
    whole_rows = rows - rows % SQUARE
    whole_columns = count - count % SQUARE
    for i in range(0, whole_rows, SQUARE):
        for j in range(0, whole_columns, SQUARE):
            transpose_square(block[i, first + j :], block.shape[1], out[j, start + i :], out.shape[1])
    for j in range(count):
        for i in range(whole_rows if j < whole_columns else 0, rows):
            out[j, start + i] = block[i, first + j]
