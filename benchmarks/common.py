"""What the benchmarks share: whole-process timing, synthetic embeddings, the FAISS baseline and the printed table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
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
    variables = os.environ | environment
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # so that a checkout has its bytecode, as an installation does
    printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, env=variables).stdout.split()
    return Cost(float(printed[-2]), int(printed[-1]) * (1 if sys.platform == "darwin" else 1024))


def audit(*arguments: Any, **environment: str) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        return process("-m", "wiggleroom", "audit", *arguments, "--out", out, "--quiet", **environment)


def embeddings(path: Path, count: int, classes: int, features: int = 384) -> Path:
    """Unit-length float32 vectors with a decaying spectrum, a common offset, and eight clusters in each class.

    The classes' centres are independent, so all are about equally far from a sample. That is hard on the hull search.
    """
    random = np.random.default_rng(0)
    spectrum = (np.arange(features) + 10.0) ** -0.6
    spectrum /= np.linalg.norm(spectrum)

    def draw(rows: int) -> np.ndarray:
        return random.standard_normal((rows, features), np.float32) * spectrum.astype(np.float32)

    y = np.arange(count) % classes
    cluster = 8 * y + random.integers(8, size=count)
    x = (draw(1) + draw(classes)[y] + draw(8 * classes)[cluster]) / 2 + draw(count)
    x = x @ np.linalg.qr(random.standard_normal((features, features)))[0].astype(np.float32)
    np.savez(path, x=x / np.linalg.norm(x, axis=1, keepdims=True), y=y)
    return path


def flat(source: str | Path) -> tuple[np.ndarray, np.ndarray]:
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

    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    if "Prescott" in kernels and len(kernels) > 1:  # OpenBLAS falls back on these, which are several times slower.
        raise SystemExit(
            "FAISS's OpenBLAS does not recognise this processor, so the baseline would flatter us. "
            "Set OPENBLAS_CORETYPE to SkylakeX if the processor has AVX-512, and to Haswell otherwise."
        )
    cost = timed(search)
    print(f"{os.cpu_count()} cores; BLAS kernels: {', '.join(sorted(kernels))}\n")
    print("| work | time | over FAISS | peak memory |\n| --- | --- | --- | --- |")
    row("the FAISS baseline", cost, cost)
    return cost


def row(name: str, cost: Cost, baseline: Cost) -> None:
    peak = "" if cost.peak is None else f"{cost.peak / 2**30:.2f} GB"
    print(f"| {name} | {cost.seconds:,.1f} s | {cost.seconds / baseline.seconds:.2f}× | {peak} |", flush=True)
