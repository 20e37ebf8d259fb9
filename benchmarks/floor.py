"""Certified accuracy of the hull classifier on a test set, and its time beside the FAISS baseline.

    python benchmarks/floor.py DATA EPSILON... [--first N] [--shifts N]

DATA has a training and a test split, as mnist has. Each L2 radius is decided for every test image, or the first N.
"""

import argparse
import time

import numpy as np
from common import Cost, faiss_baseline, flat, row

import wiggleroom as wr


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    parser.add_argument("epsilons", type=float, nargs="+")
    parser.add_argument("--first", type=int)
    parser.add_argument("--shifts", type=int, default=0)
    asked = parser.parse_args()

    wr.HullClassifier(quiet=True).fit("digits").certify(np.zeros((1, 8, 8)))  # Warms the kernels.
    baseline = faiss_baseline(*flat(asked.data))
    test = wr.load(asked.data, split="test", quiet=True)
    x, y = test.x[: asked.first], test.y[: asked.first]
    start = time.perf_counter()
    model = wr.HullClassifier(shifts=asked.shifts, quiet=True).fit(asked.data)
    fitting = time.perf_counter() - start
    row(f"fitting, which chose the softness {model.softness_:.3g}", Cost(fitting), baseline)
    for epsilon in asked.epsilons:
        start = time.perf_counter()
        found = model.certify(x, y, epsilon=epsilon)
        shares = f"{np.mean(found.predicted == y):.2%} right, {np.mean(found.lower > epsilon):.2%} certified"
        undecided = np.sum((found.lower <= epsilon) & (found.upper > epsilon))
        name = f"fitting, and {len(x):,} at {epsilon}: {shares}, {undecided} undecided"
        row(name, Cost(fitting + time.perf_counter() - start), baseline)


if __name__ == "__main__":
    main()
