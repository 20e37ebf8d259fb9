import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wiggleroom as wr
from tests.cleaning.deciding import CODES, KEPT, NAMES, X, decided, frame, round_trip

ARFF = (
    "% made by hand\n@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute class {ant,bee,'c p'}\n@data\n"
)
TEXTS = {
    "german.csv": ("Messung\r\n\r\nid;a;label;b\r\n", '00{row};{a},5;"{label}";{b}\r\n', NAMES, "cp1252"),
    "marked.csv": ("\ufeffsep=|\na|b|label\n", "{a}|{b}| {label} \n", ["+1", "2.0", "3.0"], "utf-8"),
    "wide.tsv": ("\ufeffa\t\tlabel\tb\r", "{a}\t\t{label}\t{b}\r", NAMES, "utf-16-be"),
    "quoted.csv": ("a,label,b\n", "{a}, {label},{b}\n", ['"x,\n""y"""', '5" nail', "z"], "utf-8"),
    "spaces.data": ("", "  {a}   {b} {label}\n", NAMES, "utf-8"),
    "aligned.txt": ("a\tb\tlabel\n", "{a}\t\t{b} \t{label}\n", ["a a", "b", "c"], "utf-8"),
    "packed.csv.gz": ("a,b,label\n", "{a},{b}.50,{label}\n", NAMES, "utf-8"),
    "lines.jsonl": ("", '{{"a": {a}.10, "label" :{label}, "b":{b}}}\r\n', ["[1,0,0]", "[0,1,0]", "[0, 0, 1]"], "utf-8"),
    "dense.arff": (ARFF, "{a}, {b}, {label} % row {row}\n", ["ant", "bee", "'c p'"], "utf-8"),
    "sparse.arff": (ARFF, "{{0 {a}, 1 {b}{label}}}\n", ["", ", 2 bee", ", 2 'c p'"], "utf-8"),
    "rows.libsvm": ("# comment\n", "{label} 1:{a} 2:{b} # row {row}\n", ["-1", "+1", "+2"], "utf-8"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_keeps_every_other_byte(name, tmp_path):
    top, line, spellings, encoding = TEXTS[name]

    def content(rows, codes):
        lines = [line.format(row=row, a=X[row, 0], b=X[row, 1], label=spellings[codes[row]]) for row in rows]
        if name == "german.csv":
            lines.insert(rows.index(2), ";;;\r\n\r\nid;a;label;b\r\n")
        return (top + "".join(lines)).encode(encoding)

    pack, unpack = (gzip.compress, gzip.decompress) if name.endswith(".gz") else (bytes, bytes)
    (tmp_path / name).write_bytes(pack(content(list(range(12)), CODES)))
    round_trip(tmp_path / name, tmp_path / f"clean-{name}")
    assert unpack((tmp_path / f"clean-{name}").read_bytes()) == content(KEPT, np.where(np.arange(12) == 3, 2, CODES))


@pytest.mark.parametrize("orient", ["records", "split", "table", "columns", "index", "lists", "wrapped"])
def test_json(orient, tmp_path):
    documents = {"lists": frame().to_dict("list"), "wrapped": {"version": 2, "rows": frame().to_dict("records")}}
    text = json.dumps(documents[orient]) if orient in documents else frame().to_json(orient=orient, indent=1)
    (tmp_path / "t.json").write_text(text)
    round_trip(tmp_path / "t.json", tmp_path / "clean.json")


def test_a_label_is_spelt_as_the_file_spells_it(tmp_path):
    frame(CODES).to_csv(tmp_path / "t.csv", index=False)
    round_trip(tmp_path / "t.csv", tmp_path / "clean.csv", rename_labels={0: "ant", 2: "cow"})
    assert pd.read_csv(tmp_path / "clean.csv")["label"].tolist() == [1, 2, 2, 1, 0, 1, 2, 0, 1]


@pytest.mark.parametrize("header", ["", "label\ttext\n"])
@pytest.mark.parametrize(
    "quoted",
    [
        {
            1: '"open and never closed',
            2: 'a 5" nail, ""more""',
            3: '"Hi" she said',
            5: '"dropped',
            7: 'closed at last"',
        },
        {2: '"all of it in quotes"', 5: '"the only stray one is dropped'},
    ],
)
def test_quotation_marks_that_are_text_stay_text(header, quoted, tmp_path):
    texts = [quoted.get(row, f"message number {row} of the day") for row in range(12)]
    lines = [f"{NAMES[CODES[row]]}\t{text}\n" for row, text in enumerate(texts)]
    (tmp_path / "t.tsv").write_text(header + "".join(lines))
    options = {"label_column": "label" if header else 0, "embed": lambda batch: X[list(map(texts.index, batch))]}
    found = wr.cleaned(decided(tmp_path / "t.tsv", tmp_path, **options), decisions=True, write=tmp_path / "clean.tsv")
    lines[3] = lines[3].replace("ant", "caterpillar")
    assert (tmp_path / "clean.tsv").read_text() == header + "".join(lines[row] for row in KEPT)
    assert found.x.iloc[:, 1].tolist() == [texts[row] for row in KEPT]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
@pytest.mark.parametrize("index", [pd.RangeIndex(1001, 1013, name="customer"), pd.RangeIndex(240, 0, -20)])
def test_ids_that_were_saved_as_a_range_are_kept(index, suffix, tmp_path):
    table = frame().set_axis(index)
    getattr(table, f"to_{suffix}")(tmp_path / f"t.{suffix}")
    result = decided(tmp_path / f"t.{suffix}", tmp_path)
    x, _, _ = wr.cleaned(result, decisions=True, write=tmp_path / f"clean.{suffix}")
    table.iloc[3, 1] = "caterpillar"
    for found in (x, getattr(pd, f"read_{suffix}")(tmp_path / f"clean.{suffix}")):
        pd.testing.assert_frame_equal(found, table.iloc[KEPT])


def test_the_ids_of_shards_are_kept_also_where_a_shard_loses_no_row(tmp_path):
    table = frame().set_axis(pd.RangeIndex(500, 512, name="customer"))
    (tmp_path / "parts").mkdir()
    for number, part in enumerate((table[:1], table[1:5], table[5:])):
        part.to_parquet(tmp_path / f"parts/part-{number}.parquet")
    x, _, _ = wr.cleaned(decided(tmp_path / "parts", tmp_path), decisions=True, write=tmp_path / "clean")
    assert x.index.tolist() == pd.read_parquet(tmp_path / "clean").index.tolist() == [500 + row for row in KEPT]


@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("us", ["9999-12-31T23:59:59.999999", "0001-01-01", "1950-06-01T12:00:00.000001", "NaT"]),
        ("ns", ["2020-01-01T00:00:00.000000001", "1950-06-01T12:00:00.123456789", "NaT"]),
    ],
)
def test_times_as_spark_writes_them_keep_their_values_and_type(unit, times, tmp_path):
    times = np.resize(np.array(times, f"M8[{unit}]"), 12)
    table = pa.table({**frame().to_dict("list"), "until": pa.array(times, from_pandas=True)})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    result = decided(tmp_path / "t.parquet", tmp_path, ignore_columns="until")
    x, _, _ = wr.cleaned(result, decisions=True, write=tmp_path / "clean.parquet")
    found = pq.read_table(tmp_path / "clean.parquet", coerce_int96_timestamp_unit=unit)["until"]
    np.testing.assert_array_equal(found.to_numpy(), times[KEPT], strict=True)
    np.testing.assert_array_equal(x["until"].to_numpy(), times[KEPT], strict=True)
    assert pq.read_metadata(tmp_path / "clean.parquet").schema.column(3).physical_type == "INT96"


def test_arrows_own_types_and_metadata_are_kept(tmp_path):
    odd = {
        "long": pa.array([None, *(2**62 + row for row in range(11))]),
        "nested": pa.array([{"points": [np.nan, row], "name": None} for row in range(12)]),
        "map": pa.array([[("k", np.nan)]] * 12, pa.map_(pa.string(), pa.float64())),
        "vector": pa.array([[np.nan, row] for row in range(12)], pa.list_(pa.float32(), 2)),
    }
    table = pa.table({**frame().to_dict("list"), **odd})
    with pq.ParquetWriter(tmp_path / "t.parquet", table.schema) as writer:
        writer.write_table(table, row_group_size=5)
        writer.add_key_value_metadata({"owner": "sales"})
    result = decided(tmp_path / "t.parquet", tmp_path, ignore_columns=list(odd))
    x, _, _ = wr.cleaned(result, decisions=True, write=tmp_path / "clean.parquet")
    found = pq.read_table(tmp_path / "clean.parquet").select(list(odd))
    assert str(found.to_pydict()) == str(table.select(list(odd)).take(KEPT).to_pydict())
    assert pq.read_metadata(tmp_path / "clean.parquet").metadata[b"owner"] == b"sales"
    assert x["long"].tolist() == [2**62 + row - 1 for row in KEPT]


def test_a_column_that_only_dropped_rows_fill_may_go(tmp_path):
    records = [record | ({"flag": True} if row == 5 else {}) for row, record in enumerate(frame().to_dict("records"))]
    (tmp_path / "t.json").write_text(json.dumps(records))
    result = decided(tmp_path / "t.json", tmp_path, ignore_columns="flag")
    wr.clean(result, decisions=True, write=tmp_path / "clean.json")
    records[3]["label"] = "caterpillar"
    assert json.loads((tmp_path / "clean.json").read_text()) == [records[row] for row in KEPT]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_columnar_files_keep_their_schema(suffix, tmp_path):
    table = frame(pd.Categorical(NAMES[CODES], NAMES[::-1], ordered=True)).astype({"a": "uint8"})
    getattr(table, f"to_{suffix}")(tmp_path / f"t.{suffix}")
    round_trip(tmp_path / f"t.{suffix}", tmp_path / f"clean.{suffix}")
    table.loc[3, "label"] = "caterpillar"
    found = getattr(pd, f"read_{suffix}")(tmp_path / f"clean.{suffix}")
    pd.testing.assert_frame_equal(found, table.iloc[KEPT].reset_index(drop=True))


def test_shards_keep_their_class_names_and_the_other_split(tmp_path):
    features = {"info": {"features": {"label": {"names": [*NAMES, "wasp"], "_type": "ClassLabel"}}}}
    table = pa.table(frame(CODES)).replace_schema_metadata({"huggingface": json.dumps(features)})
    data = tmp_path / "hub" / "data"
    data.mkdir(parents=True)
    for name, part in {"train-00000-of-00002": table[:5], "train-00001-of-00002": table[5:], "test": table}.items():
        pq.write_table(part, data / f"{name}.parquet")
    round_trip(data.parent, tmp_path / "clean")
    first = pq.read_table(tmp_path / "clean/data/train-00000-of-00002.parquet")
    assert first["label"].to_pylist() == [1, 2, 2, 1] and first.schema.equals(table.schema, check_metadata=True)
    assert (tmp_path / "clean/data/test.parquet").read_bytes() == (data / "test.parquet").read_bytes()


def test_a_saved_data_set_loads_again(tmp_path):
    datasets = pytest.importorskip("datasets")
    part = datasets.Dataset.from_pandas(frame()).class_encode_column("label")
    datasets.DatasetDict(train=part, test=part).save_to_disk(tmp_path / "saved")
    round_trip(tmp_path / "saved", tmp_path / "clean")
    found = datasets.load_from_disk(tmp_path / "clean")
    assert (len(found["train"]), len(found["test"]), found["train"].features) == (9, 12, part.features)


def test_a_column_that_repeats_the_labels_file_follows_it(tmp_path):
    frame().to_csv(tmp_path / "t.csv", index=False)
    frame()[["label"]].to_csv(tmp_path / "y.csv", index=False)
    round_trip(
        tmp_path / "t.csv", tmp_path / "c.csv", labels=tmp_path / "y.csv", labels_after=tmp_path / "c-labels.csv"
    )


def test_skipped_rows_stay_and_excluded_ones_go(tmp_path):
    table = frame()
    table.loc[7, "b"] = np.nan
    table.to_csv(tmp_path / "t.csv", index=False)
    result = decided(tmp_path / "t.csv", tmp_path, missing="drop", exclude=[9])
    notes = wr.clean(result, decisions=True, write=tmp_path / "clean.csv").attrs["notes"]
    assert pd.read_csv(tmp_path / "clean.csv")["a"].tolist() == X[[1, 2, 3, 4, 6, 7, 8, 10], 0].tolist()
    assert notes == ["Kept 1 row that the audit skipped.", "Dropped 1 row that the audit excluded, too."]


def test_embedded_text_is_written_without_its_model(tmp_path):
    texts = [f"please tell me about order number {row}" for row in range(12)]
    pd.DataFrame({"text": texts, "label": NAMES[CODES]}).to_csv(tmp_path / "t.csv", index=False)
    decided(tmp_path / "t.csv", tmp_path, embed=lambda batch: X[[texts.index(text) for text in batch]])
    found = wr.cleaned(wr.open_audit(tmp_path / "result"), decisions=True, write=tmp_path / "clean.csv")
    assert (
        found.x["text"].tolist() == pd.read_csv(tmp_path / "clean.csv")["text"].tolist() == [texts[row] for row in KEPT]
    )


def test_a_table_comes_back_as_a_frame(tmp_path):
    table = frame().assign(code=[f"0{row}" for row in range(12)], key=[str(-(2**60) - row) for row in range(12)])
    table.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    x, y, rows = wr.cleaned(decided(tmp_path / "t.csv", tmp_path, ignore_columns=["code", "key"]), decisions=True)
    table.loc[3, "label"] = "caterpillar"
    pd.testing.assert_frame_equal(x, table.iloc[KEPT])
    assert (y.tolist(), rows.tolist()) == (x["label"].tolist(), KEPT)


def test_a_frame_keeps_its_index_and_its_other_columns(tmp_path):
    table = frame(pd.Categorical(NAMES[CODES])).assign(note="n").set_axis(list("abcdefghijkl"))
    before = table.copy()
    decided(table, tmp_path, ignore_columns="note")
    found = wr.cleaned(wr.open_audit(tmp_path / "result", data=table), decisions=True, write=tmp_path / "clean")
    pd.testing.assert_frame_equal(table, before)
    before.loc["d", "label"] = "caterpillar"
    pd.testing.assert_frame_equal(found.x, before.iloc[KEPT])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet"), found.x)
