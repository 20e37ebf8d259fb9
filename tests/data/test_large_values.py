"""Integers that a float would round, and data that the memory cannot hold."""

import errno
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import wiggleroom as wr

BIG = 1_700_000_000_000_000_001
LABELS = list("abab")


def lines(top, line, cells):
    return top + "".join(line.format(cell=cell, label=label) for cell, label in zip(cells, LABELS, strict=True))


def as_csv(*cells):
    return lines("ns;label\n", "{cell};{label}\n", cells)


def as_json(*cells):
    return json.dumps([{"ns": cell, "label": label} for cell, label in zip(cells, LABELS, strict=True)])


def as_arff(*cells):
    top = "@relation r\n@attribute a real\n@attribute ns numeric\n@attribute class {a,b}\n@data\n"
    return lines(top, "0.5,{cell},{label}\n", cells)


FILES = {
    "whole.csv": as_csv(1, BIG, BIG + 1, 4),
    "just-over.csv": as_csv(1, -(2**53) - 1, 3, 4),
    "past-64-bits.csv": as_csv(1, 10**30 + 1, 3, 4),
    "gaps.csv": as_csv(1, BIG, "NA", 4),
    "decimals.csv": as_csv("0.5", f"{BIG}.0", 3, 4),
    "grouped.csv": as_csv("0,5", f"{BIG:,}".replace(",", "."), 3, 4),
    "mixed.json": as_json(0.5, BIG, None, 4),
    "lists.json": as_json([1, 0.5], [BIG, 0.5], [3, 1], [4, 1]),
    "whole.arff": as_arff(1, BIG, 3, 4),
    "gaps.arff": as_arff(0.5, BIG, "?", 4),
}
COLUMNS = {
    "int64": np.array([1, BIG, 3, 4]),
    "uint64": np.array([1, 2**64 - 1, 3, 4], np.uint64),
    "nullable": pd.array([1, BIG, None, 4], "Int64"),
    "objects": np.array([0.5, BIG, 3, "4"], object),
    "decimals": [Decimal(1), Decimal(BIG), Decimal(3), Decimal(4)],
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_s_integers_are_never_rounded(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    with pytest.raises(wr.InputError, match=r"(?s)'ns' has \S+ in row 1, and integers over 2\^53.*-columns ns"):
        wr.load(tmp_path / name, missing="median")


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_frame_s_integers_are_not_rounded_beside_floats(kind):
    frame = pd.DataFrame({"a": [0.5, 1, 2, 3], "ns": COLUMNS[kind], "label": LABELS})
    with pytest.raises(wr.InputError, match=r"'ns' has \d+ in row 1, and integers over 2\^53"):
        wr.load(frame, missing="median")
    assert wr.load(frame, ignore_columns="ns").x.ravel().tolist() == [0.5, 1, 2, 3]


def test_libsvm_s_integers_are_never_rounded(tmp_path):
    (tmp_path / "t.libsvm").write_text(f"1 1:1\n0 1:{BIG}\n1 1:3\n0 1:4\n")
    with pytest.raises(wr.InputError, match=rf"{BIG}, and integers over 2\^53"):
        wr.load(tmp_path / "t.libsvm")


def test_large_floats_and_large_ids_are_read(tmp_path):
    cells = [2**53, "1.7e18", f"{3.4e38:f}", "0.12345678901234567891"]
    rows = [f"{BIG + row},{cell},{label}\n" for row, (cell, label) in enumerate(zip(cells, LABELS, strict=True))]
    (tmp_path / "t.csv").write_text("".join(["id,a,label\n", *rows]))
    data = wr.load(tmp_path / "t.csv")
    assert data.x.ravel().tolist() == list(map(float, cells))
    assert list(data.ids) == [str(BIG + row) for row in range(4)]


@pytest.mark.parametrize("error", [MemoryError(), pa.ArrowMemoryError("malloc"), OSError(errno.ENOMEM, "mmap")])
@pytest.mark.parametrize(("name", "function"), [("t.npz", "zipfile.ZipFile.open"), ("t.csv", "pyarrow.csv.read_csv")])
def test_running_out_of_memory_is_not_called_damage(name, function, error, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise error

    np.savez(tmp_path / "t.npz", x=np.eye(4), y=LABELS)
    (tmp_path / "t.csv").write_text(as_csv(1, 2, 3, 4))
    monkeypatch.setattr(function, fail)
    with pytest.raises(wr.InputError, match=f"The memory ran out while reading .*{name}"):
        wr.load(tmp_path / name)


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64()])
def test_large_integers_beside_gaps_in_parquet_are_refused(kind, tmp_path):
    table = pa.table({"ns": pa.array([BIG, BIG + 1, None, 4], kind), "label": LABELS})
    pq.write_table(table, tmp_path / "gaps.parquet")
    with pytest.raises(wr.InputError, match=r"2\^53"):
        wr.load(tmp_path / "gaps.parquet", missing="median", id_column="none", quiet=True)


def test_a_photo_that_exhausts_the_memory_is_not_skipped_as_damaged(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("wiggleroom.formats.images.decoding.pixels_of", exhausted)
    with pytest.raises(wr.InputError, match="memory ran out"):
        wr.load([Image.new("L", (8, 8), level) for level in range(4)], LABELS, quiet=True)
