"""SciPy's sparse matrices, which are measured as dense ones."""

from __future__ import annotations

import math
from typing import Protocol, runtime_checkable

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.types import Array
from wiggleroom.data.raw import MOST_FEATURES, MOST_VALUES


@runtime_checkable
class SparseMatrix(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[np.generic]: ...

    def toarray(self) -> Array: ...


def densified(matrix: SparseMatrix) -> Array:
    """The matrix with its zeros filled in, unless that is too large."""
    check_dense_size(matrix.shape, matrix.dtype.itemsize)
    return matrix.toarray()


def check_dense_size(shape: tuple[int, ...], itemsize: int) -> None:
    values = math.prod(shape)
    free = free_memory()
    if math.prod(shape[1:]) > MOST_FEATURES:
        cause = f"the limit is {MOST_FEATURES:,} features"
    elif values > MOST_VALUES or values * itemsize > free:
        cause = f"it needs {format_size(values * itemsize)} of memory, and {format_size(free)} is free"
    else:
        return
    size = " x ".join(f"{length:,}" for length in shape)
    raise InputError(
        f"The matrix is sparse, and at {size} too large to measure densely: {cause}. "
        "Reduce its columns first, for example with scikit-learn's TruncatedSVD."
    )
