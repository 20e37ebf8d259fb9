import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.embedding.samples import photo, photo_folder, tickets, toy, unit
from wiggleroom.data.dataset import data_of
from wiggleroom.data.digests import input_digests


def test_photos_of_mixed_sizes_are_embedded_and_damaged_ones_skipped(tmp_path):
    folder = photo_folder(tmp_path / "photos")
    (folder / "green/000.png").write_bytes(b"no image")
    data = wr.load(folder, embed=toy)
    images = [Image.open(folder / name).convert("RGB") for name in data.ids]
    assert len(data) == 12 and "green/000.png" in data.notes[-1]
    assert data_of(data).features.values.dtype == np.float32
    np.testing.assert_allclose(data.x, unit(toy(images)), atol=1e-6)
    np.testing.assert_array_equal(data_of(data).miniatures, [image.resize((32, 32)) for image in images])
    np.testing.assert_array_equal(wr.load(images, data.y, embed=toy).x, data.x)
    with pytest.raises(wr.InputError, match="--strict"):
        wr.load(folder, embed=toy, strict=True)


def test_raw_photos_point_to_embed(tmp_path):
    folder = photo_folder(tmp_path / "photos")
    with pytest.raises(wr.InputError, match="--embed auto"):
        wr.load(folder)
    assert "--embed auto" in " ".join(wr.load(folder, size=8).notes)


def test_pixels_are_embedded_as_the_images_that_they_are(digits):
    x, y = digits[0][:40], digits[1][:40]
    expected = unit(toy([Image.fromarray(np.rint(255 * one).astype(np.uint8)).convert("RGB") for one in x]))
    table = pd.DataFrame(16 * x.reshape(40, -1)).add_prefix("pixel").assign(label=y)
    for data in (
        wr.load(x, y, embed=toy),
        wr.load("digits", exclude="40-1796", embed=toy),
        wr.load(table, shape="8x8", scale=16, embed=toy),
    ):
        np.testing.assert_allclose(data.x, expected, atol=1e-6)


@pytest.mark.parametrize("kind", [list, pd.Series, lambda texts: np.array(texts, object)])
def test_texts_in_memory_with_empty_ones(kind):
    texts = ["red apple", None, "green pear", " ", "red apple", float("nan"), "pear"]
    data = wr.load(kind(texts), list("ababaab"), embed=toy)
    assert data.rows.tolist() == [0, 2, 4, 6] and "the text is empty" in data.notes[-1]
    np.testing.assert_allclose(data.x, unit(toy([texts[row] for row in data.rows])), atol=1e-6)


def test_a_table_needs_no_other_option():
    table = tickets().assign(minutes=lambda table: np.arange(len(table)) / 3)
    data = wr.load(table, embed=toy)
    assert data.classes == ("billing", "login", "shipping") and data.ids[0] == "T-0"
    assert "Left out the column minutes" in " ".join(data.notes)
    assert data_of(data).table["shown"].tolist() == table["message"].tolist()
    assert data_of(wr.load(table, embed=toy, show_column="message")).table.equals(data_of(data).table)


def test_a_table_of_text_is_told_the_command(command, tmp_path):
    table = tickets(1).assign(team=[f"team_{number % 77}" for number in range(300)])
    table.drop(columns="id").to_csv(tmp_path / "tickets.csv.gz", index=False)
    status, _, message = command("audit", "tickets.csv.gz")
    assert status == 2
    assert shlex.split(message.splitlines()[-1]) == ["wiggleroom", "audit", "tickets.csv.gz", "--embed", "auto"]
    assert len(wr.load(tmp_path / "tickets.csv.gz", embed=toy).classes) == 77


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embed": lambda texts: np.ones(len(texts))}, "one row of numbers"),
        ({"embed": lambda texts: np.zeros((len(texts), 2))}, "all zero or not finite for T-"),
        ({"embed": lambda texts: 1 / 0}, "ZeroDivisionError"),
        ({"embed": lambda texts: texts}, "array or tensor"),
        ({"embed": "./no/such/folder"}, "no such folder"),
        ({"embed": "absent.py:encode"}, "cannot read absent.py"),
        ({"embed": True}, "--embed takes"),
        ({"embed": toy, "size": 8}, "--size needs images"),
        ({"embed": toy, "standardize": True}, "does not go with"),
        ({"text_column": "message"}, "Add --embed"),
    ],
)
def test_what_cannot_be_embedded_is_explained(options, message):
    with pytest.raises(wr.InputError, match=message):
        wr.load(tickets(), **options)


def test_numbers_are_not_embedded():
    with pytest.raises(wr.InputError, match="leave out --embed"):
        wr.load(np.eye(4), [0, 0, 1, 1], embed=toy)
    with pytest.raises(wr.InputError, match="--scale 255"):
        wr.load(np.full((4, 8, 8), 200.0), [0, 0, 1, 1], embed=toy)


@pytest.mark.parametrize("kind", ["photos", "texts", "table", "array"])
def test_a_digest_follows_the_input_alone(kind):
    numbers = np.arange(12.0).reshape(6, 2) ** 2
    samples, options = {
        "photos": ([photo(seed, 0) for seed in range(6)], {"size": 8}),
        "texts": (np.array([f"text {number}" for number in range(6)]), {"embed": toy}),
        "table": (pd.DataFrame(numbers, columns=["a", "b"]), {}),
        "array": (numbers, {}),
    }[kind]
    forwards = input_digests(data_of(wr.load(samples, list("aaabbb"), **options)))[:, 0].tolist()
    backwards = input_digests(data_of(wr.load(samples[::-1], list("cdcdcd"), exclude=[0], **options)))[:, 0].tolist()
    assert len(set(forwards)) == 6 and backwards == forwards[4::-1]
