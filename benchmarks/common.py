"""What the benchmarks share: whole-process timing, the FAISS baseline and the printed table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

import wiggleroom as wr

# A child's peak memory starts from that of the process that forks it, so a small one stands in between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    peak: float | None = None  # bytes


def timed(work: Callable[[], Any]) -> Cost:
    start = time.perf_counter()
    work()
    return Cost(time.perf_counter() - start)


def process(*command: Any, **environment: str) -> Cost:
    arguments = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, command)]
    printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, env=os.environ | environment).stdout.split()
    return Cost(float(printed[-2]), int(printed[-1]) * (1 if sys.platform == "darwin" else 1024))


def audit(*arguments: Any, **environment: str) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        return process("-m", "wiggleroom", "audit", *arguments, "--out", out, "--quiet", **environment)


def flat(source: str) -> tuple[np.ndarray, np.ndarray]:
    data = wr.load(source, quiet=True)
    return data.x.reshape(len(data), -1).astype(np.float32), np.unique(data.y, return_inverse=True)[1]


def faiss_baseline(x: np.ndarray, y: np.ndarray) -> Cost:
    """One IndexFlatL2 for each class, and each sample's nearest in every other class. Loading is not counted."""
    import faiss

    def search() -> None:
        for label in np.unique(y):
            index = faiss.IndexFlatL2(x.shape[1])
            index.add(x[y == label])
            index.search(x[y != label], 1)

    cost = timed(search)
    kernels = sorted(
        {f"{pool['prefix']} {pool['architecture']}" for pool in threadpool_info() if "architecture" in pool}
    )
    print(f"{os.cpu_count()} cores; BLAS kernels: {', '.join(kernels)}\n")
    print("| work | time | over FAISS | peak memory |\n| --- | --- | --- | --- |")
    row("the FAISS baseline", cost, cost)
    return cost


def row(name: str, cost: Cost, baseline: Cost) -> None:
    peak = "" if cost.peak is None else f"{cost.peak / 2**30:.2f} GB"
    print(f"| {name} | {cost.seconds:,.1f} s | {cost.seconds / baseline.seconds:.2f}× | {peak} |", flush=True)
