"""How kernels are compiled.

Kernels release the GIL and never allocate: the caller passes every buffer. That lets Numba leave out
reference counting, which would otherwise cost more than the arithmetic on small classes.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, fastmath: set[str] | bool) -> F:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "_nrt": False}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Nowhere is writable, so compile in every process.
        return cast(F, numba.njit(**options)(function))


def kernel(function: F) -> F:
    """Compile with strict IEEE arithmetic."""
    return _compile(function, False)


def reduction(function: F) -> F:
    """Compile a leaf loop over finite numbers, whose sums and minima may be taken in any order."""
    return _compile(function, {"reassoc", "contract", "nsz", "nnan"})
