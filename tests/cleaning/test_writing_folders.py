import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.cleaning.deciding import CODES, NAMES, decided, frame, round_trip


def save_photos(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)).save(folder / name, "PNG")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
        wr.clean(result, decisions=True, write=tmp_path / "clean.parquet")
    frame()[::-1].to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(wr.InputError, match="has changed"):
        wr.clean(result, decisions=True, write=tmp_path / "clean.csv")


def test_an_interrupted_write_leaves_nothing(photos, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    result = decided(photos, tmp_path)
    monkeypatch.setattr(shutil, "copy2", interrupt)
    with pytest.raises(KeyboardInterrupt):
        wr.clean(result, decisions=True, write=tmp_path / "clean")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "result"]


def test_what_appears_meanwhile_is_not_replaced(photos, tmp_path, monkeypatch):
    result = decided(photos, tmp_path)
    monkeypatch.setattr(shutil, "copy2", lambda *_: (tmp_path / "clean").mkdir(exist_ok=True))
    with pytest.raises(wr.InputError, match="already exists"):
        wr.clean(result, decisions=True, write=tmp_path / "clean")
    assert files(tmp_path / "clean") == {}
