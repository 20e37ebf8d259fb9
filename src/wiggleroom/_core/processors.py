"""How many processors this process may use, and holding libraries to that. It imports none of them."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from wiggleroom._core.cgroups import cpu_quotas


def usable_processors() -> int:
    """Those that it may run on, and no more than a container's quota pays for."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, cpu_quotas())])


@contextmanager
def libraries_held_to(threads: int) -> Iterator[None]:
    """BLAS and OpenMP start a thread for each of the machine's processors. A lower setting of the user's stays."""
    pools = _pools(len(sys.modules))
    with ExitStack() as stack:
        for pool in pools.info():
            if pool["num_threads"] > threads:
                stack.enter_context(pools.select(filepath=pool["filepath"]).limit(limits=threads))
        yield


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """For work whose own threads are the parallelism, or whose result must not depend on their number."""
    with _pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@lru_cache(maxsize=1)
def _pools(modules: int) -> ThreadpoolController:
    """Finding the loaded libraries can take longer than a small job, so it is done again only after an import."""
    return ThreadpoolController()


def hold_libraries_to_quota() -> None:
    """For a process of our own, before NumPy is imported. OpenBLAS, MKL, PyTorch and Arrow all read this."""
    if any(cpu_quotas()):
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_processors()))
