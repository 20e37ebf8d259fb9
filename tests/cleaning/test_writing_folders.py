import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.cleaning.deciding import CODES, KEPT, NAMES, decided, files, frame, round_trip, save_photos


@pytest.fixture
def photos(tmp_path):
    names = [f"train/{name}/day/{'P' if name == 'ant' else 'p'}{number}.png" for name in NAMES for number in range(4)]
    save_photos(tmp_path / "photos", [*names, "test/ant/0.png", "test/bee/0.png"])
    (tmp_path / "photos/LICENSE").write_text("free")
    return tmp_path / "photos"


def test_a_relabelled_photo_moves_and_spares_its_namesake(photos, tmp_path):
    expected = files(photos)
    wr.audit(photos, out=photos / "audit", only="linf", quiet=True)
    before = files(photos)
    round_trip(photos, tmp_path / "clean")
    for name in ("ant/day/P0", "bee/day/p1", "caterpillar/day/p3"):
        del expected[f"train/{name}.png"]
    expected["train/caterpillar/day/P3-2.png"] = expected.pop("train/ant/day/P3.png")
    assert files(tmp_path / "clean") == expected and files(photos) == before


def test_embedded_photos_are_written_without_their_model(photos, tmp_path):
    decided(photos, tmp_path, embed=lambda images: np.stack([np.asarray(image).ravel() for image in images]))
    found = wr.cleaned(wr.open_audit(tmp_path / "result"), decisions=True, write=tmp_path / "clean")
    assert len(files(tmp_path / "clean/train")) == 9 and found.x[0].name == "P1.png"


@pytest.mark.parametrize("table", ["photos/metadata.csv", "labels.csv"])
def test_listed_images_come_with_their_table(table, tmp_path):
    names = [f"{row:02}.png" for row in range(12)]
    save_photos(tmp_path / "photos", names)
    pd.DataFrame({"file_name": names, "label": NAMES[CODES]}).to_csv(tmp_path / table, index=False)
    options = {"labels": tmp_path / table, "labels_after": tmp_path / "clean" / table} if table == "labels.csv" else {}
    round_trip(tmp_path / "photos", tmp_path / "clean", **options)
    assert len(files(tmp_path / "clean")) == 10


def test_metadata_keeps_the_rows_of_other_splits(tmp_path):
    names = ["test/a.png", "test/b.png", "test/c.png", *(f"train/{row:02}.png" for row in range(12))]
    save_photos(tmp_path / "photos", names)
    table = pd.DataFrame({"file_name": names, "label": ["ant", "bee", "bee", *NAMES[CODES]]})
    table.to_json(tmp_path / "photos/metadata.jsonl", orient="records", lines=True)
    round_trip(tmp_path / "photos", tmp_path / "clean")
    assert wr.load(tmp_path / "clean", split="test").y.tolist() == ["ant", "bee", "bee"]


@pytest.mark.parametrize(
    ("destination", "cause"),
    [
        ("photos", "is the source"),
        ("photos/new/clean", "inside the source"),
        ("link/clean", "inside the source"),
        ("result", "already exists"),
        ("clean.zip", "another format"),
    ],
)
def test_a_bad_destination_is_refused(destination, cause, photos, tmp_path, command):
    decided(photos, tmp_path)
    if destination.startswith("link"):
        (tmp_path / "link").symlink_to(photos / "train")
    before = files(tmp_path)
    status, _, errors = command("clean", "result", "--decisions", "--write", destination)
    assert status == 2 and cause in " ".join(errors.split()) and files(tmp_path) == before


def test_a_changed_source_is_refused(tmp_path):
    frame().to_csv(tmp_path / "t.csv", index=False)
    result = decided(tmp_path / "t.csv", tmp_path)
    with pytest.raises(wr.InputError, match=r"clean\.csv"):
        wr.clean(result, decisions=True, write=tmp_path / "clean.json")
    frame()[::-1].to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(wr.InputError, match="has changed"):
        wr.clean(result, decisions=True, write=tmp_path / "clean.csv")


def test_metadata_follows_the_class_folders(tmp_path):
    datasets = pytest.importorskip("datasets")
    names = [f"{name}/{number}.png" for name in NAMES for number in range(4)]
    save_photos(tmp_path / "photos/train", names)
    lines = [f'{name},{name[:3].upper()},"photo {row}, taken by day"\n' for row, name in enumerate(names)]
    (tmp_path / "photos/train/metadata.csv").write_text("".join(["file_name,label,caption\n", *lines]))
    card = "---\ndataset_info:\n  splits:\n  - name: train\n    num_bytes: 1\n    num_examples: 12\n---\n"
    (tmp_path / "photos/README.md").write_text(card)
    round_trip(tmp_path / "photos", tmp_path / "clean")
    lines[3] = 'caterpillar/3-2.png,CAT,"photo 3, taken by day"\n'
    expected = "".join(["file_name,label,caption\n", *(lines[row] for row in KEPT)])
    assert (tmp_path / "clean/train/metadata.csv").read_text() == expected
    found = datasets.load_dataset(str(tmp_path / "clean"), cache_dir=tmp_path / "cache", split="train")
    assert [row["image"].tobytes() for row in found] == [
        Image.open(tmp_path / "photos/train" / names[row]).tobytes() for row in KEPT
    ]


@pytest.mark.parametrize("table", ["metadata.jsonl", "metadata.parquet"])
def test_metadata_of_all_splits_follows_in_any_format(table, photos, tmp_path):
    names = sorted(name for name in files(photos) if name.endswith(".png"))
    listed = pd.DataFrame({"file_name": [f"./{name}" for name in names], "number": range(-2, 12)})
    is_text = table.endswith("jsonl")
    listed.to_json(photos / table, orient="records", lines=True) if is_text else listed.to_parquet(photos / table)
    round_trip(photos, tmp_path / "clean")
    found = (
        pd.read_json(tmp_path / "clean" / table, lines=True) if is_text else pd.read_parquet(tmp_path / "clean" / table)
    )
    assert found["number"].tolist() == [-2, -1, *KEPT] and found["file_name"][4] == "./train/caterpillar/day/P3-2.png"
    for name, number in found.itertuples(index=False):
        assert (tmp_path / "clean" / name).read_bytes() == (photos / names[number + 2]).read_bytes()


@pytest.mark.parametrize("is_absolute", [False, True])
def test_paths_that_start_with_the_folders_name_or_place_are_found_again(is_absolute, tmp_path):
    names = [f"day/{row:02}.png" for row in range(12)]
    save_photos(tmp_path / "photos", names)
    paths = [f"{tmp_path / 'photos' if is_absolute else 'photos'}/{name}" for name in names]
    pd.DataFrame({"path": paths, "label": NAMES[CODES]}).to_csv(tmp_path / "photos/metadata.csv", index=False)
    round_trip(tmp_path / "photos", tmp_path / "clean")
    assert pd.read_csv(tmp_path / "clean/metadata.csv")["path"].tolist() == [paths[row] for row in KEPT]


def test_the_paths_of_another_split_are_not_taken_for_this_one(tmp_path):
    names = [f"{row:02}.png" for row in range(12)]
    save_photos(tmp_path / "train", names)
    pd.DataFrame({"path": [f"test/{name}" for name in names], "label": CODES}).to_csv(tmp_path / "l.csv", index=False)
    with pytest.raises(wr.InputError, match="names an image"):
        wr.load(tmp_path / "train", labels=tmp_path / "l.csv")


CARD = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: data/train-*
  - split: test
    path: data/test-*
dataset_info:
  splits:
  - name: train
    num_bytes: 400
    num_examples: {}
  - num_examples: 12
    name: test
    num_bytes: 400
---
There were 12 of each.
"""


@pytest.mark.parametrize("first_shard", [1, 6])
def test_a_hub_folder_loads_with_the_sizes_in_its_card(first_shard, tmp_path):
    datasets = pytest.importorskip("datasets")
    (tmp_path / "hub/data").mkdir(parents=True)
    frame()[:first_shard].to_parquet(tmp_path / "hub/data/train-00000-of-00002.parquet")
    frame()[first_shard:].to_parquet(tmp_path / "hub/data/train-00001-of-00002.parquet")
    frame().to_parquet(tmp_path / "hub/data/test-00000-of-00001.parquet")
    (tmp_path / "hub/README.md").write_text(CARD.format(12))
    round_trip(tmp_path / "hub", tmp_path / "clean")
    assert (tmp_path / "clean/README.md").read_text() == CARD.format(9)
    found = datasets.load_dataset(str(tmp_path / "clean"), cache_dir=tmp_path / "cache")
    assert list(found["train"]["a"]) == frame()["a"][KEPT].tolist() and len(found["test"]) == 12
    assert found["train"].column_names == ["a", "label", "b"]


def test_the_older_list_of_sizes_is_updated_for_the_audited_split(tmp_path):
    def sizes(test):
        splits = {name: {"name": name, "num_examples": size} for name, size in (("train", 12), ("test", test))}
        return {"default": {"splits": splits}}

    (tmp_path / "hub").mkdir()
    for split in ("train", "test"):
        frame().to_csv(tmp_path / f"hub/{split}.csv", index=False)
    (tmp_path / "hub/dataset_infos.json").write_text(json.dumps(sizes(12)))
    round_trip(tmp_path / "hub", tmp_path / "clean", split="test")
    assert json.loads((tmp_path / "clean/dataset_infos.json").read_text()) == sizes(9)


@pytest.mark.parametrize("twin", ["train.csv", "train/part-0.jsonl", "train.pkl"])
def test_the_split_in_another_format_is_left_out_and_named(twin, tmp_path):
    (tmp_path / "set/train").mkdir(parents=True)
    frame().to_parquet(tmp_path / "set/train.parquet")
    for name in (twin, "test.csv", "train.py"):
        frame().to_csv(tmp_path / "set" / name)
    notes = round_trip(tmp_path / "set", tmp_path / "clean")["notes"]
    assert set(files(tmp_path / "clean")) == {"train.parquet", "test.csv", "train.py"} and twin in notes[0]


def test_a_photo_cannot_move_away_from_its_own_classes_metadata(photos, tmp_path):
    names = sorted(files(photos / "train/ant"))
    pd.DataFrame({"file_name": names, "caption": "an ant"}).to_csv(photos / "train/ant/metadata.csv", index=False)
    with pytest.raises(wr.InputError, match=r"P3\.png moves out of"):
        round_trip(photos, tmp_path / "clean")


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "set/_delta_log").mkdir(parents=True)
    frame().to_parquet(tmp_path / "set/part-00000.parquet")
    with pytest.raises(wr.InputError, match="Delta table"):
        round_trip(tmp_path / "set", tmp_path / "clean")


def test_photos_that_the_audit_skipped_stay(photos, tmp_path):
    (photos / "train/caterpillar/z.png").write_text("no photo")
    save_photos(photos, ["train/loose.png"])
    round_trip(photos, tmp_path / "clean")
    assert {"train/caterpillar/z.png", "train/loose.png"} < set(files(tmp_path / "clean"))


def test_no_stale_checksum_comes_along(tmp_path):
    (tmp_path / "set").mkdir()
    for name in ("train.parquet", "test.parquet"):
        frame().to_parquet(tmp_path / "set" / name)
    valid = {"_SUCCESS": "", "._SUCCESS.crc": "crc", ".test.parquet.crc": "crc", "test.md5": "0f *test.parquet"}
    stale = {".train.parquet.crc": "crc", "SHA256SUMS": "0f  ./train.parquet\n", "_metadata": "PAR1"}
    for name, text in (valid | stale).items():
        (tmp_path / "set" / name).write_text(text)
    (note,) = round_trip(tmp_path / "set", tmp_path / "clean")["notes"]
    assert set(files(tmp_path / "clean")) == {"train.parquet", "test.parquet", *valid}
    assert all(name in note for name in stale)
