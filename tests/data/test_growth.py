"""Reading costs what the data is worth, whatever its shape. These count calls and bytes, never seconds."""

import bz2
import csv
import gzip
import io
import struct
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wiggleroom as wr
from tests.data import formats
from wiggleroom.data.columns import numbers
from wiggleroom.formats import limits
from wiggleroom.formats import text as text_files

SAVERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "headerless.csv": lambda frame, path: frame.to_csv(path, index=False, header=False),
    "commas.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "blank rows.csv": lambda frame, path: frame.reindex([*frame.index, -1]).to_csv(path, index=False),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
}


def wide(columns, rows=12):
    values = np.random.default_rng(0).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(values).add_prefix("gene").assign(label=np.resize(["ill", "well"], rows))


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(1) or original(*given, **named))
    return calls


def peak_while_refused(message, *given, **options):
    tracemalloc.start()
    try:
        with pytest.raises(wr.InputError, match=message):
            wr.load(*given, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", SAVERS)
def test_a_wide_table_is_not_handled_column_by_column(name, tmp_path, monkeypatch):
    frame = wide(600)
    SAVERS[name](frame, tmp_path / name)
    series = counting(monkeypatch, pd.Series, "__finalize__")
    judged = counting(monkeypatch, numbers.pc, "match_substring_regex")
    data = wr.load(tmp_path / name)
    assert len(series) < 100 and len(judged) < 10
    np.testing.assert_array_equal(data.x, frame.iloc[:, :-1])
    assert list(data.y) == list(frame["label"])


def test_long_lines_are_found_below_many_titles_and_their_faults_are_placed(tmp_path):
    frame = wide(1500, 60)
    text = "A remark\n" * 40 + frame.to_csv(index=False)
    (tmp_path / "t.csv").write_text(text)
    np.testing.assert_array_equal(wr.load(tmp_path / "t.csv").x, frame.iloc[:, :-1])
    (tmp_path / "t.csv").write_text(text + "1,2\n")
    with pytest.raises(wr.InputError, match=r"Line 102 .* has 2 cells"):
        wr.load(tmp_path / "t.csv")


def test_columns_that_are_judged_together_keep_their_own_marks(tmp_path):
    columns = {"a": ["1.5", "2"], "b": ["1,5", "2"], "c": ["1.234,5", "NA"], "d": ["1,234.5", " TRUE"], "label": [0, 1]}
    pd.DataFrame(columns).iloc[[0, 1, 0]].to_csv(tmp_path / "t.csv", index=False, sep=";")
    data = wr.load(tmp_path / "t.csv", missing="median")
    assert data.x[:2].tolist() == [[1.5, 1.5, 1234.5, 1234.5], [2, 2, 1234.5, 1]]
    assert [note[11] for note in data.notes if "group thousands" in note] == ["c", "d"]


def test_a_column_of_many_categories_is_refused_by_name_before_it_is_encoded():
    frame = wide(1, 12_000).assign(customer=np.arange(12_000) // 2)
    assert peak_while_refused("--categorical customer: .* 6,000 distinct", frame, categorical="customer") < 10e6
    assert wr.load(frame.head(2400), categorical="customer").x.shape == (2400, 1201)


@pytest.fixture
def small_limits(monkeypatch):
    """A 64th of the real ones."""
    for name in ("_ANY_RATIO_BYTES", "_PIECE", "_TELLING_BYTES"):
        monkeypatch.setattr(limits, name, getattr(limits, name) // 64)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.jsonl.gz", "t.arff.bz2", "train-images-idx3-ubyte.gz"])
def test_a_bomb_is_refused_after_a_small_part(name, tmp_path):
    compress = gzip.compress if name.endswith("gz") else bz2.compress
    header = compress(struct.pack(">4I", 0x803, 1 << 16, 32, 32))
    (tmp_path / name).write_bytes(header + compress(b"0" * (1 << 20)) * 128)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(formats.idx(np.arange(4)))
    assert peak_while_refused("compression bomb.*unpack it first", tmp_path / name) < 8e6


@pytest.mark.usefixtures("small_limits")
def test_bombs_that_declare_their_size_are_not_unpacked(tmp_path):
    zeros = bytes(16 << 20)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", zeros)
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("data_batch_1.bin")
        member.size = len(zeros)
        archive.addfile(member, io.BytesIO(zeros))
    for name in ("t.xlsx", "cifar-10-binary.tar.gz"):
        with pytest.raises(wr.InputError, match="compression bomb"):
            wr.load(tmp_path / name)


def test_a_parquet_file_is_measured_by_its_texts_too(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 1 << 20)
    pq.write_table(pa.table({"text": ["a" * (1 << 20), "b" * (1 << 20)], "label": [0, 1]}), tmp_path / "t.parquet")
    with pytest.raises(wr.InputError, match="of memory is free"):
        wr.load(tmp_path / "t.parquet")


@pytest.mark.usefixtures("small_limits")
def test_a_packed_table_is_refused_early_only_if_it_will_not_fit(tmp_path, monkeypatch):
    rows = wide(20, 1000).to_csv(index=False, header=False).encode()
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(rows) * 60)
    monkeypatch.setattr(text_files, "free_memory", lambda: 12 * 50 * len(rows))
    assert peak_while_refused("more than the free memory", tmp_path / "t.csv.gz") < 10 * len(rows)
    monkeypatch.setattr(text_files, "free_memory", lambda: 12 * 66 * len(rows))
    assert len(text_files.read_text(tmp_path / "t.csv.gz", [])) == 60 * len(rows)
