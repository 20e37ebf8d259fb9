"""One labelled data set, written in every table format and folder layout, reads back the same from each."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import wiggleroom as wr
from tests.data import formats

NAMES = ["cat", "Straße", "two words", "a,b", "it's", "1.1", "1.10", "null", "猫"]


def labels_for(random, count):
    names = random.choice(NAMES, random.integers(2, 5), replace=False)
    return random.permutation(names[np.arange(count) % len(names)])


def arff(frame, path):
    def quoted(text):
        return '"' + text + '"'

    lines = ["@relation r", *(f"@attribute {name} numeric" for name in frame.columns[:-1])]
    lines += ["@attribute label {" + ",".join(map(quoted, set(frame["label"]))) + "}", "@data"]
    lines += [",".join([*map(repr, row[:-1]), quoted(row[-1])]) for row in frame.itertuples(index=False)]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def vectors(frame):
    return pd.DataFrame({"vector": frame.iloc[:, :-1].to_numpy().tolist(), "label": frame["label"]})


TABLES = {
    "d.csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "d.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "d.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "d.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "d.parquet": lambda frame, path: frame.to_parquet(path),
    "vectors.parquet": lambda frame, path: vectors(frame).to_parquet(path),
    "d.feather": lambda frame, path: frame.to_feather(path),
    "d.arrow": lambda frame, path: frame.to_feather(path, compression="uncompressed"),
    "d.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "vectors.jsonl": lambda frame, path: vectors(frame).to_json(path, orient="records", lines=True),
    "d.json": lambda frame, path: frame.to_json(path, orient="records"),
    "d.arff": arff,
    "splits/train.csv": lambda frame, path: frame.to_csv(path, index=False),
    "hub/data/train-00000-of-00001.parquet": lambda frame, path: frame.to_parquet(path),
    "converted/default/train/0000.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("seed", range(6))
def test_every_table_format_gives_the_same_data(seed, tmp_path):
    random = np.random.default_rng(seed)
    x = random.integers(-4000, 4000, (random.integers(12, 40), random.integers(2, 7))) / 16
    y = labels_for(random, len(x))
    frame = pd.DataFrame(x).add_prefix("f").assign(label=y)
    read = {"DataFrame": wr.load(frame)}
    for name, write in TABLES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(frame, tmp_path / name)
        read[name] = wr.load(tmp_path / name.split("/")[0])
    np.savez(tmp_path / "d.npz", x=x, y=y)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(x))
    frame[["label"]].to_csv(tmp_path / "labels.csv", index=False)
    read["npz"] = wr.load(tmp_path / "d.npz")
    read["sparse file"] = wr.load(tmp_path / "sparse.npz", tmp_path / "labels.csv")
    read["sparse"] = wr.load(sparse.coo_matrix(x), y)
    for name, data in read.items():
        assert (data.x.tolist(), data.y.tolist()) == (x.tolist(), y.tolist()), name

    names, numbers = np.unique(y, return_inverse=True)  # LIBSVM's labels are numbers.
    dump_svmlight_file(x, numbers, str(tmp_path / "d.libsvm"), zero_based=bool(seed % 2))
    data = wr.load(tmp_path / "d.libsvm")
    assert (data.x.tolist(), names[data.y.astype(int)].tolist()) == (x.tolist(), y.tolist())


def listed(folder, x, y, column):
    folder.mkdir(parents=True)
    for row, pixels in enumerate(x):
        (folder / f"{row}.png").write_bytes(formats.png(pixels))
    return pd.DataFrame({column: [f"{row}.png" for row in range(len(x))], "label": y})


@pytest.mark.parametrize("seed", range(6))
def test_every_folder_layout_gives_the_same_data(seed, tmp_path):
    random = np.random.default_rng(seed)
    x = random.integers(0, 256, (random.integers(12, 24), 5, 6, 3), np.uint8)
    y = labels_for(random, len(x))
    names, numbers = np.unique(y, return_inverse=True)
    formats.class_folders(tmp_path / "classes", x, y)
    formats.class_folders(tmp_path / "splits" / "train", x, y)
    formats.class_folders(tmp_path / "splits" / "val", x[:4] // 2, y[:4])
    listed(tmp_path / "csv", x, y, "file_name").to_csv(tmp_path / "csv" / "metadata.csv", index=False)
    table = listed(tmp_path / "jsonl" / "train", x, y, "file_name")
    table.to_json(tmp_path / "jsonl" / "train" / "metadata.jsonl", orient="records", lines=True)
    listed(tmp_path / "kaggle" / "train", x, y, "image").to_csv(tmp_path / "kaggle" / "train.csv", index=False)
    formats.hugging_face(tmp_path / "hub" / "data" / "train-00000-of-00001.parquet", x, numbers, names.tolist())
    formats.saved_dataset(tmp_path / "saved", x, numbers, names.tolist())
    formats.saved_dataset(tmp_path / "dict" / "train", x, numbers, names.tolist())
    (tmp_path / "dict" / "dataset_dict.json").write_text(json.dumps({"splits": ["train"]}))
    read = {folder.name: wr.load(folder) for folder in tmp_path.iterdir()}
    listed(tmp_path / "flat", x, y, "file").to_csv(tmp_path / "labels.csv", index=False)
    read["flat"] = wr.load(tmp_path / "flat", tmp_path / "labels.csv")

    assert len(read) == 9
    for name, data in read.items():
        found = sorted(zip(np.rint(data.x * 255).tolist(), data.y, strict=True))
        assert found == sorted(zip(x.tolist(), y, strict=True)), name
