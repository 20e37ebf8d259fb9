"""Reading wide tables beside pandas, and how soon oversize input is refused. Times are CPU times."""

import bz2
import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import wiggleroom as wr

ROWS = 100
COLUMNS = 8000
BOMB_BYTES = 8 << 30


class Case(NamedTuple):
    name: str
    path: Path
    peer: Callable[[Path], Any]


def seconds(work: Callable[[], Any]) -> float:
    """The least of two runs."""
    times = []
    for _ in range(2):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def table(values: np.ndarray) -> pd.DataFrame:
    frame = pd.DataFrame(values).add_prefix("gene")
    return frame.assign(label=np.resize(["ill", "well"], len(frame)))


def wide_tables(folder: Path) -> Iterator[Case]:
    random = np.random.default_rng(0)
    floats = table(random.normal(size=(ROWS, COLUMNS)))
    counts = table(random.poisson(3, (ROWS, COLUMNS)))
    path = folder / "table.csv"
    floats.to_csv(path, index=False)
    yield Case("CSV, 17 digits", path, pd.read_csv)
    counts.to_csv(path, index=False)
    yield Case("CSV, counts", path, pd.read_csv)
    floats.round(4).to_csv(path, index=False, header=False)
    yield Case("CSV, 4 decimals, no header", path, partial(pd.read_csv, header=None))
    floats.round(4).to_csv(path, index=False, sep=";", decimal=",")
    yield Case("CSV, decimal commas", path, partial(pd.read_csv, sep=";", decimal=","))
    table(random.poisson(3, (20 * ROWS, COLUMNS // 4))).to_csv(path, index=False)
    yield Case(f"CSV, counts, {20 * ROWS:,} × {COLUMNS // 4:,}", path, pd.read_csv)
    floats.to_parquet(folder / "table.parquet")
    yield Case("Parquet", folder / "table.parquet", pd.read_parquet)
    floats.to_json(folder / "table.jsonl", orient="records", lines=True)
    yield Case("JSON Lines", folder / "table.jsonl", partial(pd.read_json, lines=True))


def oversize(folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    rows = b"0,0,0,a\n" * (1 << 22)
    for suffix, compress in (("gz", gzip.compress), ("bz2", bz2.compress)):
        path = folder / f"bomb.csv.{suffix}"
        path.write_bytes(compress(rows) * (BOMB_BYTES // len(rows)))
        yield f"a .{suffix} file of {BOMB_BYTES >> 30} GB", partial(wr.load, path)
    frame = table(np.zeros((50_000, 1))).assign(customer=[f"c{row // 2}" for row in range(50_000)])
    yield "`--categorical` on 25,000 values", partial(wr.load, frame, categorical="customer")


def refuse(load: Callable[[], Any]) -> None:
    try:
        load()
    except wr.InputError:
        return
    raise AssertionError("It was not refused.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"| {ROWS} × {COLUMNS:,} | `wr.load` | pandas | ratio |\n| --- | --- | --- | --- |")
        for name, path, peer in wide_tables(Path(folder)):
            ours = seconds(partial(wr.load, path, quiet=True))
            theirs = seconds(partial(peer, path))
            print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f}× |", flush=True)
        print("\n| refusing | time |\n| --- | --- |")
        for name, load in oversize(Path(folder)):
            print(f"| {name} | {seconds(partial(refuse, load)):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
