"""Random tables and decisions, saved and read back by each format's own library."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io.arff
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import wiggleroom as wr
from tests.cleaning.deciding import decide

TEXTS = ["plain", 'a "quote"', "a, b; c", "two\nlines", "tab\there", "ไทย 🐜", " padded ", "007", "{[", "back\\slash"]
SEEDS = range(3)


def odd_columns(random, rows):
    """Those that any format holds, and those that only typed ones do."""
    gaps = random.random(rows) < 0.2
    times = pd.Series(pd.to_datetime(random.integers(-(2**61), 2**61, rows)))
    plain = {
        "text": random.choice(TEXTS, rows),
        "gappy": np.where(gaps, np.nan, random.normal(size=rows)),
        "flag": random.random(rows) < 0.5,
        "time": times.dt.floor("s"),
    }
    typed = {
        "long": pd.Series(random.integers(2**60, 2**62, rows), dtype="Int64").mask(gaps),
        "unsigned": random.integers(2**63, 2**64 - 1, rows, np.uint64),
        "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata").mask(gaps),
        "far": np.array(random.choice(["9999-12-31", "0001-01-01"], rows), "M8[us]"),
        "span": pd.to_timedelta(random.integers(0, 10**12, rows)),
        "day": [datetime.date(1 + int(year), 2, 28) for year in random.integers(0, 9998, rows)],
        "money": [decimal.Decimal(int(cents)) / 100 for cents in random.integers(101, 199, rows)],
        "grade": pd.Categorical(random.choice(list("ab"), rows), list("cba"), ordered=True),
        "maybe": pd.Series(gaps, dtype="boolean").mask(gaps[::-1]),
        "small": random.normal(size=rows).astype("f4"),
    }
    return plain, typed


def odd_index(random, rows, seed):
    return [
        pd.RangeIndex(7000, 7000 - 3 * rows, -3, name="customer"),
        pd.MultiIndex.from_arrays([random.choice(list("xy"), rows), random.permutation(rows)], names=["site", None]),
        pd.DatetimeIndex(pd.to_datetime(random.permutation(rows), unit="D", utc=True), name="when"),
    ][seed % 3]


def random_table(seed, *, typed=False, plain=True):
    random = np.random.default_rng(seed)
    rows = int(random.integers(20, 40))
    classes = np.array([["ant", "b, e", "ç"], [-1, 0, 7], ["x y", "z", "w"]][seed % 3] if plain else [-1, 0, 7])
    columns = {"a": random.normal(size=rows), "b": random.integers(0, 99, rows), "label": np.resize(classes, rows)}
    some, others = odd_columns(random, rows)
    table = pd.DataFrame(columns | (some if plain else {}) | (others if typed else {}))
    if plain:
        table = table[random.permutation(table.columns)]
    return table.set_axis(odd_index(random, rows, seed)) if typed else table


def cleaned(source, target, table, seed, **options):
    """The rows that stay, the row whose label each row gets, and the data in memory."""
    random = np.random.default_rng(seed)
    odd = [name for name in table.columns if name not in ("a", "b", "label")]
    result = wr.audit(source, out=source.parent / "result", only="linf", quiet=True, ignore_columns=odd, **options)
    dropped, relabelled = np.split(random.permutation(len(table))[:12], [random.integers(1, 9)])
    donors = np.arange(len(table))
    donors[relabelled] = (relabelled + 1) % 3
    labels = result.samples["label"]
    decide(
        source.parent / "result",
        dict.fromkeys(dropped, "drop") | {row: f'"{labels[donors[row]]}"' for row in relabelled},
    )
    x, _, rows = wr.cleaned(result, decisions=True, write=target, quiet=True)
    assert rows.tolist() == sorted(set(range(len(table))) - set(dropped))
    return rows, donors, x


def less_decisions(table, rows, donors):
    return table.assign(label=table["label"].iloc[donors].set_axis(table.index)).iloc[rows]


def save_stream(table, path):
    arrow = pa.Table.from_pandas(table)
    with pa.ipc.new_stream(path, arrow.schema) as writer:
        writer.write_table(arrow, max_chunksize=7)


TYPED = {
    "t.parquet": (lambda table, path: table.to_parquet(path, row_group_size=9), pd.read_parquet),
    "t.feather": (pd.DataFrame.to_feather, pd.read_feather),
    "t.arrow": (save_stream, lambda path: pa.ipc.open_stream(path).read_pandas()),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", TYPED)
def test_formats_with_types(name, seed, tmp_path):
    save, load = TYPED[name]
    table = random_table(seed, typed=True)
    save(table, tmp_path / name)
    rows, donors, x = cleaned(tmp_path / name, tmp_path / f"c{name}", table, seed)
    expected = less_decisions(load(tmp_path / name), rows, donors)
    for found in (x, load(tmp_path / f"c{name}")):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def as_json(orient, **more):
    return (
        lambda table, path: table.to_json(path, orient=orient, date_format="iso", **more),
        lambda path: pd.read_json(path, orient=orient, **more),
    )


def as_csv(**options):
    return (
        lambda table, path: table.to_csv(path, index=False, **options),
        lambda path: pd.read_csv(path, dtype=str, **options),
    )


PLAIN = {
    "t.csv": as_csv(),
    "t.tsv.gz": as_csv(sep="\t"),
    "wide.csv": as_csv(sep=";", encoding="utf-16"),
    "t.jsonl": as_json("records", lines=True),
    **{f"{orient}.json": as_json(orient) for orient in ("records", "split", "columns", "index", "table")},
    "t.xlsx": (lambda table, path: table.to_excel(path, index=False), lambda path: pd.read_excel(path, dtype=object)),
}


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("name", PLAIN)
def test_formats_with_few_types(name, seed, tmp_path):
    save, load = PLAIN[name]
    table = random_table(seed)
    has_index = name.endswith(".json") and name != "records.json"
    save(table.set_axis([f"row {row}" for row in table.index[::-1]]) if has_index else table, tmp_path / name)
    rows, donors, x = cleaned(tmp_path / name, tmp_path / f"c{name}", table, seed)
    expected = less_decisions(load(tmp_path / name), rows, donors)
    found = load(tmp_path / f"c{name}")
    pd.testing.assert_frame_equal(found, expected if has_index else expected.reset_index(drop=True), check_exact=True)
    assert x.index.tolist() == expected.index.tolist() and x["text"].tolist() == table["text"][rows].tolist()
    assert (x["b"].dtype, x["gappy"].dtype) == (np.int64, np.float64)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_saved_data_set(seed, tmp_path):
    datasets = pytest.importorskip("datasets")
    table = random_table(seed).assign(label=lambda table: table["label"].astype(str))
    before = datasets.Dataset.from_pandas(table).class_encode_column("label")
    before.save_to_disk(tmp_path / "saved", num_shards=3)
    rows, donors, _ = cleaned(tmp_path / "saved", tmp_path / "clean", table, seed)
    after = datasets.load_from_disk(tmp_path / "clean")
    expected = less_decisions(before.to_pandas(), rows, donors).reset_index(drop=True)
    pd.testing.assert_frame_equal(after.to_pandas(), expected, check_exact=True)
    assert after.features == before.features
    states = [json.loads((tmp_path / name / "state.json").read_text()) for name in ("saved", "clean")]
    assert states[0]["_fingerprint"] != states[1]["_fingerprint"]


def save_arff(table, path):
    top = "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute label {-1,0,7}\n@data\n"
    path.write_text(top + table.to_csv(index=False, header=False))


def load_libsvm(path):
    x, y = load_svmlight_file(path, n_features=2, zero_based=True)
    return pd.DataFrame(x.toarray()).assign(label=y)


def save_npz(table, path):
    times = np.arange(len(table)).astype("M8[D]")
    np.savez(path, x=table[["a", "b"]].to_numpy(">f4"), y=table["label"].to_numpy("i1"), times=times)


def load_npz(path):
    with np.load(path) as found:
        assert found["x"].dtype == ">f4"
        return pd.DataFrame(found["x"].astype("f4")).assign(label=found["y"], times=found["times"])


def load_sparse(path):
    labels = np.load(path.with_name(f"{path.stem}-labels.npy"))
    return pd.DataFrame(scipy.sparse.load_npz(path).toarray()).assign(label=labels)


def save_sparse(table, path):
    scipy.sparse.save_npz(path, scipy.sparse.csc_array(table[["a", "b"]].clip(0).to_numpy()))
    np.save(path.with_name(f"{path.stem}-labels.npy"), table["label"])


NUMERIC = {
    "t.arff": (save_arff, lambda path: pd.DataFrame(scipy.io.arff.loadarff(path)[0])),
    "t.libsvm": (lambda table, path: dump_svmlight_file(table[["a", "b"]], table["label"], str(path)), load_libsvm),
    "t.npz": (save_npz, load_npz),
    "sparse.npz": (save_sparse, load_sparse),
}


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("name", NUMERIC)
def test_formats_of_numbers(name, seed, tmp_path):
    save, load = NUMERIC[name]
    table = random_table(seed, plain=False)
    save(table, tmp_path / name)
    options = {"labels": tmp_path / "sparse-labels.npy"} if name == "sparse.npz" else {}
    rows, donors, _ = cleaned(tmp_path / name, tmp_path / f"c{name}", table, seed, **options)
    expected = less_decisions(load(tmp_path / name), rows, donors).reset_index(drop=True)
    pd.testing.assert_frame_equal(load(tmp_path / f"c{name}"), expected, check_exact=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_frame_from_memory(seed, tmp_path):
    table = random_table(seed, typed=True)
    odd = [name for name in table.columns if name not in ("a", "b", "label")]
    result = wr.audit(table, out=tmp_path / "result", only="linf", quiet=True, ignore_columns=odd)
    decide(tmp_path / "result", {1: "drop", 3: f'"{result.samples["label"][2]}"'})
    result = wr.open_audit(tmp_path / "result", data=table)
    x, _, rows = wr.cleaned(result, decisions=True, write=tmp_path / "c.parquet")
    donors = np.where(np.arange(len(table)) == 3, 2, np.arange(len(table)))
    pd.testing.assert_frame_equal(x, less_decisions(table, rows, donors), check_exact=True)
    x.to_parquet(tmp_path / "expected.parquet")
    pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("c", "expected")))
