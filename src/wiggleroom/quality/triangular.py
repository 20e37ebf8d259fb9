"""Cholesky factors by matrix products, which let other threads run and Ctrl-C through.

SciPy's LAPACK does neither, and NumPy's has no triangular product or inverse.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array

_DIRECT = 64
_STRIPS = 6  # So many skip most of the zeros.
_LEAST_STRIP = 80


def invert_root(matrix: Array) -> None:
    """Replace a positive definite matrix by the inverse of its lower Cholesky factor. Only its lower half is read."""
    if len(matrix) <= _DIRECT:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    stop_if_asked()
    half = len(matrix) // 2
    first = matrix[:half, :half]
    second = matrix[half:, half:]
    invert_root(first)
    coupling = times_upper(matrix[half:, :half], first.T)
    for start, stop in strips(len(second)):
        second[start:stop, :stop] -= coupling[start:stop] @ coupling[:stop].T
    invert_root(second)
    np.negative(times_upper(times_lower(coupling, first).T, second.T).T, out=matrix[half:, :half])
    matrix[:half, half:] = 0


def times_upper(rows: Array, upper: Array) -> Array:
    out = np.empty(rows.shape, rows.dtype)
    for start, stop in strips(len(upper)):
        np.matmul(rows[:, :stop], upper[:stop, start:stop], out=out[:, start:stop])
    return out


def times_lower(rows: Array, lower: Array) -> Array:
    out = np.empty(rows.shape, rows.dtype)
    for start, stop in strips(len(lower)):
        np.matmul(rows[:, start:], lower[start:, start:stop], out=out[:, start:stop])
    return out


def strips(size: int) -> list[tuple[int, int]]:
    width = max(_LEAST_STRIP, -(-size // _STRIPS))
    return [(start, min(start + width, size)) for start in range(0, size, width)]
