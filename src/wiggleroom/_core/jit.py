"""How kernels are compiled.

Kernels release the GIL and never allocate: the caller passes every buffer. That lets Numba leave out
reference counting, which would otherwise cost more than the arithmetic on small classes.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# A counter that starts as a literal 0 has every function it is passed to compiled twice.
ZERO = cast(int, np.int64(0))

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """An entry point from Python, cached on disk together with all that it calls."""
    try:
        return cast(F, numba.njit(cache=True, nogil=True, fastmath=False, **_OPTIONS)(function))
    except RuntimeError:  # Nowhere is writable, so compile in every process.
        return cast(F, numba.njit(nogil=True, fastmath=False, **_OPTIONS)(function))


def inner(function: F) -> F:
    """A function that only kernels may call. Having no Python wrapper halves its compile time."""
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=False, **_OPTIONS)(function))


def reduction(function: F) -> F:
    """An inner leaf loop over finite numbers, whose sums and minima may be taken in any order."""
    flags = {"reassoc", "contract", "nsz", "nnan"}
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=flags, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """An inner function that is called too often to afford passing its tuples of arrays."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, fastmath=False, **_OPTIONS)(function))
