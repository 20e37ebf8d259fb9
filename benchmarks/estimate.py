"""The time that a default audit prints, beside the time that it then takes. Kernels are compiled first.

python benchmarks/estimate.py                         # several shapes, on an idle machine
python benchmarks/estimate.py --cpu-time              # on one thread, for a busy machine
python benchmarks/estimate.py photos/ --embed auto    # one audit, with its options
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

UNITS = {"s": 1, "min": 60, "h": 3600}
FIGURE = re.compile(r"xpect roughly ([\d.]+) (s|min|h)")
DIRECTIONS = 24


class Shape(NamedTuple):
    samples: int
    features: int
    classes: int
    kind: type[np.generic]


SHAPES = (
    Shape(30_000, 384, 10, np.float32),
    Shape(8_000, 3072, 4, np.uint8),
    Shape(60_000, 16, 3, np.float32),
    Shape(24_000, 64, 800, np.float32),
    Shape(150_000, 4, 3, np.float32),
)


def mixture(path: Path, shape: Shape) -> Path:
    """Overlapping Gaussians in a few directions, and noise in all."""
    random = np.random.default_rng(0)
    y = np.arange(shape.samples) % shape.classes
    inner = min(shape.features, DIRECTIONS)
    x = 0.6 * random.normal(size=(shape.classes, inner))[y] + random.normal(size=(shape.samples, inner))
    if shape.features > inner:
        x = x @ random.normal(size=(inner, shape.features)) / inner**0.5
        x += 0.5 * random.normal(size=x.shape)
    np.savez(path, x=(np.clip(128 + 30 * x, 0, 255) if shape.kind is np.uint8 else x).astype(shape.kind), y=y)
    return path


def figures(arguments: list[str], by_cpu_time: bool) -> list[tuple[float, float]]:
    """For each figure that the audit prints, its seconds and those that were really left."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "wiggleroom", "audit", *arguments, "--out", out]
        command += ["--threads", "1"] if by_cpu_time else []
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as audit:

            def now() -> float:
                return sum(audit.cpu_times()[:2]) if by_cpu_time else time.perf_counter()

            said = [(float(found[1]) * UNITS[found[2]], now()) for found in map(FIGURE.search, audit.stderr) if found]
            end = now()
        if audit.returncode:
            raise SystemExit(f"The audit failed: {' '.join(command)}")
    return [(seconds, end - then) for seconds, then in said]


def row(name: str, arguments: list[str], by_cpu_time: bool) -> None:
    found = figures(arguments, by_cpu_time)
    if not found:
        print(f"| {name} | under 15 s | | | |", flush=True)
        return
    (expected, real), *later = found
    corrections = "" if by_cpu_time else ", ".join(f"{said:.0f} s for {left:.0f} s" for said, left in later)
    print(f"| {name} | {expected:.0f} s | {real:.0f} s | {expected / real:.2f} | {corrections} |", flush=True)


def main() -> None:
    by_cpu_time = "--cpu-time" in sys.argv
    arguments = [word for word in sys.argv[1:] if word != "--cpu-time"]
    print("| data | first figure | real | ratio | corrections |\n| --- | --- | --- | --- | --- |")
    if arguments:
        row(" ".join(arguments), arguments, by_cpu_time)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npz")
        figures(["digits"], by_cpu_time)
        row("fashion-mnist", ["fashion-mnist"], by_cpu_time)
        for shape in SHAPES:
            figures([str(mixture(path, shape._replace(samples=2400))), "--floor-samples", "8"], by_cpu_time)
            name = f"{shape.samples:,} × {shape.features:,} {shape.kind.__name__}, {shape.classes} classes"
            row(name, [str(mixture(path, shape))], by_cpu_time)


if __name__ == "__main__":
    main()
