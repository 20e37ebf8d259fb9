"""Other shapes of data within a memory budget, and growth with samples and threads.

    python benchmarks/scale.py
    python benchmarks/scale.py --embeddings 30000 300000 [--memory 2G]

The second runs only the whole default audit, on so many synthetic embeddings of 384 features in 100 classes.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import audit, embeddings, faiss_baseline, flat, row, timed

import wiggleroom as wr
from wiggleroom._core.runner import Runner
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request

HULL = ("--only", "hull", "--memory", "1G", "--no-report")


def mixture(path: Path, count: int, features: int, classes: int) -> Path:
    """Unit Gaussians in float32, around centres that are unit Gaussians themselves."""
    random = np.random.default_rng(0)
    y = np.arange(count) % classes
    np.savez(
        path,
        x=(random.normal(size=(classes, features))[y] + random.normal(size=(count, features))).astype(np.float32),
        y=y,
    )
    return path


def search_speed_up(file: Path) -> float:
    """Without the start of Python, reading and writing, which run on one thread."""
    with np.load(file) as arrays:
        x, y = arrays["x"].reshape(len(arrays["y"]), -1), arrays["y"]
    wanted = Request(x.shape[1])
    euclidean.search(x[:12_000], Classes.of(y[:12_000]), wanted, Runner())  # Loads the kernels.
    one, two = (
        timed(partial(euclidean.search, x, Classes.of(y), wanted, Runner(threads, 1 << 30))) for threads in (1, 2)
    )
    return one.seconds / two.seconds


def whole_audits(file: Path, counts: list[int], memory: str) -> None:
    audit(embeddings(file, 2500, 10))  # Warms the kernels.
    print(f"| embeddings | the default audit, `--memory {memory}` | peak memory |\n| --- | --- | --- |")
    for count in counts:
        cost = audit(embeddings(file, count, 100), "--memory", memory)
        print(f"| {count:,} × 384 | {cost.seconds:,.0f} s | {cost.peak / 2**30:.2f} GB |", flush=True)


def shapes_and_threads(file: Path) -> None:
    for shape in ((9000, 4, 2), (900, 64, 2)):  # Warms the kernels.
        audit(mixture(file, *shape), *HULL)
    audit("digits", *HULL)
    baseline = faiss_baseline(*flat("fashion-mnist"))
    for count, features, classes in ((100_000, 64, 2), (25_000, 128, 500), (1_000_000, 4, 3)):
        row(
            f"{count:,} × {features}, {classes} classes",
            audit(mixture(file, count, features, classes), *HULL),
            baseline,
        )

    print("\n| data | one thread | two threads | speed-up | of the search alone | peak memory |")
    print("| --- | --- | --- | --- | --- | --- |")
    fashion = wr.load("fashion-mnist", quiet=True)
    pixels = np.rint(fashion.x * 255).astype(np.uint8)
    for name, count in (
        ("Fashion-MNIST", 6000),
        ("Fashion-MNIST", 60_000),
        *(("4 features", n) for n in (6000, 60_000, 600_000)),
    ):
        if name == "Fashion-MNIST":
            np.savez(file, x=pixels[:count], y=fashion.y[:count].astype(int))
        else:
            mixture(file, count, 4, 3)
        one, two = (audit(file, *HULL, "--threads", threads) for threads in (1, 2))
        cells = f"{one.seconds:.1f} s | {two.seconds:.1f} s | {one.seconds / two.seconds:.2f}×"
        cells += f" | {search_speed_up(file):.2f}× | {two.peak / 2**30:.2f} GB"
        print(f"| {name}, {count:,} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--embeddings", type=int, nargs="+")
    parser.add_argument("--memory", default="2G")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if asked.embeddings:
            whole_audits(Path(folder, "data.npz"), asked.embeddings, asked.memory)
        else:
            shapes_and_threads(Path(folder, "data.npz"))


if __name__ == "__main__":
    main()
