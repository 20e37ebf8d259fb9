"""How fast one thread of this machine is, measured once in a process, in some milliseconds."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache

import numpy as np

from wiggleroom._core.processors import single_blas_thread

_TRIES = 6
_SIDE = 384
_ADDITIONS = 1 << 16


def product_seconds(multiply_adds: float) -> float:
    """For float32 matrix products."""
    return multiply_adds * _per_multiply_add()


def step_seconds(steps: float) -> float:
    """For all other work. A step takes as long as one addition that waits for the one before it."""
    return steps * _per_step()


@cache
def _per_multiply_add() -> float:
    left, right, out = np.ones((3, _SIDE, _SIDE), np.float32)
    with single_blas_thread():
        return _least_seconds(lambda: np.matmul(left, right, out=out)) / _SIDE**3


@cache
def _per_step() -> float:
    terms, sums = np.ones((2, _ADDITIONS))
    return _least_seconds(lambda: np.cumsum(terms, out=sums)) / _ADDITIONS


def _least_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TRIES):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
