"""The audit beside its peers, all in one run.

    python benchmarks/audit.py [DATA] [--short]

DATA is fashion-mnist unless given. --short measures only the FAISS baseline, the default audit and its parts.
"""

import sys
import tempfile
from functools import partial

import faiss
import numpy as np
from common import Cost, audit, faiss_baseline, flat, process, row, timed
from sklearn.svm import SVC

import wiggleroom as wr
from wiggleroom.geometry.products import byte_product

SAMPLED_PAIRS, SAMPLED_QUERIES = 60, 200
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}


def whole_product(x: np.ndarray) -> None:
    out = np.empty((2000, len(x)), np.float32)
    for top in range(0, len(x), 2000):
        np.matmul(x[top : top + 2000], x.T, out=out[: len(x[top : top + 2000])])


def algorithm_1(x: np.ndarray, y: np.ndarray) -> Cost:
    """The paper's support vector classifier for each pair, without the search for its neighbours."""
    random, seconds = np.random.default_rng(0), 0.0
    for sample in random.choice(len(x), SAMPLED_PAIRS):
        members = x[y == random.choice(np.setdiff1d(y, y[sample]))]
        points = np.vstack([x[sample], members[np.argsort(np.linalg.norm(members - x[sample], axis=1))[: x.shape[1]]]])
        seconds += timed(lambda points=points: SVC(kernel="linear").fit(points, np.arange(len(points)) > 0)).seconds
    return Cost(seconds / SAMPLED_PAIRS * len(x) * y.max())


def faiss_linf(x: np.ndarray, y: np.ndarray) -> Cost:
    index = faiss.IndexFlat(x.shape[1], faiss.METRIC_Linf)
    index.add(x[y != 0])
    return Cost(timed(lambda: index.search(x[y == 0][:SAMPLED_QUERIES], 1)).seconds / SAMPLED_QUERIES * len(x))


def part_by_part(source: str, baseline: Cost) -> None:
    """In this process, each added to the folder of those before it."""
    data = wr.load(source, quiet=True)
    wr.audit("digits", quiet=True)
    with tempfile.TemporaryDirectory() as out:
        for parts in ("hull", "copies,outliers", "labels", "linf,perception,ceiling", "floor"):
            row(f"adding `{parts}`", timed(partial(wr.audit, data, only=parts, out=out, quiet=True)), baseline)


def main() -> None:
    source = next((argument for argument in sys.argv[1:] if argument != "--short"), "fashion-mnist")
    audit("digits")  # Warms the kernels.
    x, y = flat(source)
    baseline = faiss_baseline(x, y)
    row("the default audit, report included", audit(source), baseline)
    row("reading the data", timed(lambda: wr.load(source, quiet=True)), baseline)
    part_by_part(source, baseline)
    if "--short" in sys.argv:
        return
    hull = (source, "--only", "hull", "--no-report")
    row("`--only hull --no-report`", audit(*hull), baseline)
    row("the same with `--all-pairs`", audit(*hull, "--all-pairs"), baseline)
    if byte_product.AVAILABLE:
        audit("digits", **AVX2)
        row("`--only hull --no-report`, kernels held to AVX2", audit(*hull, **AVX2), baseline)
        row("the default audit, kernels held to AVX2", audit(source, **AVX2), baseline)
    data = wr.load(source, quiet=True)
    wr.audit("digits", quiet=True)
    row(
        "one Chebyshev pass: `wr.audit(data, only='linf')`",
        timed(lambda: wr.audit(data, only="linf", quiet=True)),
        baseline,
    )
    row("the whole float32 product", timed(lambda: whole_product(x)), baseline)
    row(f"Algorithm 1's SVC, one core (extrapolated from {SAMPLED_PAIRS} pairs)", algorithm_1(x, y), baseline)
    row(f"FAISS L∞ (extrapolated from {SAMPLED_QUERIES} queries)", faiss_linf(x, y), baseline)
    row("`wiggleroom --help`", process("-m", "wiggleroom", "--help"), baseline)
    with tempfile.TemporaryDirectory() as empty:
        for name in ("digits, the first run ever", "digits, later runs"):
            row(name, audit("digits", NUMBA_CACHE_DIR=empty, MPLCONFIGDIR=empty), baseline)


if __name__ == "__main__":
    main()
