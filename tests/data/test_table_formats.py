import bz2
import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import wiggleroom as wr
from wiggleroom.data.held_out import read_held_out
from wiggleroom.data.loading import read
from wiggleroom.data.reading import Reading
from wiggleroom.formats import limits
from wiggleroom.formats import text as text_files
from wiggleroom.formats.cells import Untyped
from wiggleroom.formats.tables import read_table
from wiggleroom.options.reading import ReadingOptions

FRAME = pd.DataFrame({"a": [0.5, 0, 2, 3.25], "b": [1, 0, 7, 2], "label": ["p", "q", "p", "q"]})
X = FRAME[["a", "b"]].to_numpy().tolist()
LINES = FRAME.to_json(orient="records", lines=True)
HEAD = "% about\n@RELATION r\n@attribute 'a, b'\treal\n@attribute b INTEGER\n@attribute kind {p, 'q'} % why\n@data\n"
ARFF = HEAD + "0.5,1,p\n0, 0, 'q'\n2,7,p % note\n3.25\t2\tq\n"
SVM = "# about\n+1 1:0.5 2:1\n-1\n+1 1:2 2:7\n-1 1:3.25 2:2\n"


def arrow(opener, compression=None, table=None):
    table = pa.table(FRAME) if table is None else table
    sink = pa.BufferOutputStream()
    with opener(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=max(2, len(table) // 2))
    return sink.getvalue().to_pybytes()


FILES = {
    "t.jsonl": LINES,
    "lines.json": LINES,
    "t.ndjson.gz": gzip.compress(LINES.encode()),
    **{f"{way}.json": FRAME.to_json(orient=way) for way in ("records", "columns", "index", "split", "table", "values")},
    "wrapped.json": json.dumps({"version": 2, "data": FRAME.to_dict("records")}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "vectors.jsonl": "\n".join(json.dumps({"v": x, "label": y}) for x, y in zip(X, "pqpq", strict=True)),
    "t.arff": ARFF,
    "sparse.arff": HEAD + "{0 0.5, 1 1}\n{2 'q'}\n{0 2,1 7}\n{0 3.25,1 2,2 q}\n",
    "t.arrow": arrow(pa.ipc.new_stream),
    "t.ipc": arrow(pa.ipc.new_stream, "lz4"),
    "t.feather": arrow(pa.ipc.new_file, "zstd"),
    "tabs.txt": "0.5\t1\tp\n0\t\t0\tq\n2\t7\t\t\tp\n3.25\t2\tq\n",
    "mixed.data": " 0.5  1\tp\n0\t 0\tq\n2   7 p\n3.25\t2\tq \n",
    "spaces.data": " 0.5  1  p\n0    0  q\n2    7  p\n3.25 2  q\n",
}


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_samples(name, tmp_path):
    data = wr.load(saved(tmp_path, name, FILES[name]))
    assert data.x.tolist() == X and data.y.tolist() == list("pqpq")
    assert sum("labels are taken from" in note for note in data.notes) == 1


@pytest.mark.parametrize("name", ["t.jsonl", "t.arff", "t.feather"])
def test_each_format_serves_as_labels(name, tmp_path):
    assert wr.load(np.eye(4), labels=saved(tmp_path, name, FILES[name])).y.tolist() == list("pqpq")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.libsvm", SVM),
        ("a1a", SVM),
        ("a1a.t", SVM),
        ("t.txt", SVM.replace(" 1:", " 0:").replace(" 2:", " 1:")),
        ("t.bz2", bz2.compress(SVM.encode())),
        ("t.svm.gz", gzip.compress(SVM.encode())),
    ],
)
def test_libsvm_is_read_as_it_is_published(name, content, tmp_path):
    data = wr.load(saved(tmp_path, name, content))
    assert data.x.tolist() == X and list(map(int, data.y)) == [1, -1, 1, -1]


@pytest.mark.parametrize(
    ("training", "held_out", "row"),
    [(SVM, "1 1:4\n", [4, 0]), (SVM, "1 2:4 9:1\n", [0, 4]), (SVM.replace(" 1:", " 0:"), "1 1:4\n", [0, 4, 0])],
)
def test_held_out_libsvm_lines_up(training, held_out, row, tmp_path):
    reading = Reading(ReadingOptions())
    data = read(saved(tmp_path, "t.svm", training), reading)
    assert read_held_out(saved(tmp_path, "h.svm", held_out), data, reading).features.values.tolist() == [row]


def test_typed_cells_stay_as_they_are(tmp_path):
    text = '{"id": 9007199254740993, "v": "1.10", "d": "2020-01-01"}\n{"id": null, "v": "1.1"}\n'
    table = read_table(saved(tmp_path, "t.jsonl", text), Reading(ReadingOptions()))
    assert table.frame.iloc[0].tolist() == ["9007199254740993", "1.10", "2020-01-01"]
    assert table.labels("v").tolist() == ["1.10", "1.1"]
    text = "@relation r\n@attribute s string\n@attribute n real\n@data\n'it\\'s, 5%',?\n'?',1\n?,2\n"
    frame = read_table(saved(tmp_path, "t.arff", text), Reading(ReadingOptions())).frame
    assert frame["s"].tolist() == ["it's, 5%", "?", None] and frame["n"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize("separator", ",\t")
def test_text_tables_hand_on_their_labels_untouched(separator, tmp_path):
    path = saved(tmp_path, "t.csv", "a,label\n1,null\n2,\n3,1.10\n".replace(",", separator))
    labels = read_table(path, Reading(ReadingOptions())).labels("label")
    assert isinstance(labels, Untyped) and labels.cells.tolist() == ["null", "", "1.10"]


DAMAGED = {
    "cut.jsonl": (LINES[:-9], "line 4"),
    "deep.json": ("[" * 100_000, "limit is 32"),
    "twice.jsonl": ('{"a": 1, "a": 2}\n' * 2, "more than once"),
    "stray.jsonl": (LINES + "3\n", "Row 4"),
    "two.json": ('{"train": [{"a": 1}], "test": [{"a": 1}]}', "train, test"),
    "none.json": ('{"a": 1}', "no table"),
    "ragged.jsonl": ('{"v": [[1], [2, 3]], "label": 1}\n' * 2, "lists of numbers"),
    "cut.arff": (ARFF[:-3], "Line 10"),
    "head.arff": (HEAD[:-6], "@data"),
    "word.arff": (ARFF.replace("0.5", "x"), "numeric"),
    "class.arff": (ARFF + "1,1,r\n", "does not declare"),
    "quote.arff": (ARFF + "1,1,'q\n", "quote"),
    "index.arff": (HEAD + "{7 1}\n", "from 0 to 2"),
    "cut.svm": (SVM[:-2], "damaged"),
    "wide.svm": ("1 2000000000:1\n", "limit"),
    "wider.svm": ("1 99999999999999999999:1\n", "limit"),
    "multi.svm": ("1,2 1:1\n", "multi-label"),
    "cut.svm.bz2": (bz2.compress(SVM.encode())[:-9], "damaged"),
    "cut.feather": (FILES["t.feather"][:-20], "damaged"),
    "cut.arrow": (FILES["t.arrow"][:-8], "cut short"),
    "empty.arrow": (b"", "damaged"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_gets_a_message(name, tmp_path):
    content, cause = DAMAGED[name]
    with pytest.raises(wr.InputError, match=cause):
        wr.load(saved(tmp_path, name, content))


def test_compressed_files_are_measured_by_what_they_unpack_to(tmp_path, monkeypatch):
    for module in (limits, text_files):
        monkeypatch.setattr(module, "free_memory", lambda: 1 << 20)
    zeros = pa.table({"a": np.zeros(1 << 18)})
    files = {
        "t.feather": arrow(pa.ipc.new_file, "zstd", zeros),
        "t.arrow": arrow(pa.ipc.new_stream, "lz4", zeros),
        "t.jsonl.bz2": bz2.compress(b"{}\n" * 100_000),
    }
    for name, content in files.items():
        with pytest.raises(wr.InputError, match="memory"):
            wr.load(saved(tmp_path, name, content))


def test_parquet_that_is_named_for_its_codec_is_read(tmp_path):
    pd.DataFrame({"a": [1, 5, 2], "label": list("ppq")}).to_parquet(tmp_path / "t.parquet.gz", compression="gzip")
    assert wr.load(tmp_path / "t.parquet.gz").x.ravel().tolist() == [1, 5, 2]
