"""Identical means identical inputs, and a near copy is borne out by them."""

import io
import random
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_images

import wiggleroom as wr
from tests.quality.photos import alternating
from wiggleroom.findings.copies.same_picture import same_picture
from wiggleroom.findings.copies.same_text import same_texts
from wiggleroom.results.result import result_of

pytestmark = pytest.mark.filterwarnings("error")
EVERY_RULE = {"duplicates": True, "near_duplicates": True, "quiet": True}
WORDS = ["freight", "total", "amount", "due", "supplier", "order", "service", "month", "parts", "labour", "net"]


def audit(*data, only="copies", **options):
    return wr.audit(*data, only=only, quiet=True, **options)


def groups(result, column="duplicate_of"):
    return result.samples.groupby(column)["index"].agg(list).tolist()


def dropped(result, **rules):
    return wr.clean(result, **(rules or EVERY_RULE))["index"].tolist()


def by_first_word(texts):
    """An encoder that is blind to all the rest."""
    return np.array([np.random.default_rng(zlib.crc32(text.split()[0].encode())).normal(size=24) for text in texts])


def sentence(seed, length=14):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("abcdefghiklmnoprstuvw", k=6)) for _ in range(length))


def icon(number, colour):
    image = Image.new("RGBA", (32, 32), (0, 0, 0, 0))
    corners = np.random.default_rng(number).integers(1, 31, (6, 2))
    ImageDraw.Draw(image).line(list(map(tuple, corners)), fill=colour, width=2)
    return image


def form(seed, *, only_the_number=False):
    chance = random.Random(seed)
    page = Image.new("L", (240, 300), 255)
    draw = ImageDraw.Draw(page)
    layout = random.Random(seed % 16)
    for _ in range(3):
        left, top = layout.randint(0, 180), layout.choice([5, 30, 250, 270])
        draw.rectangle([left, top, left + layout.randint(20, 60), top + 24], fill=layout.randint(0, 120))
    draw.text((20, 70), f"INVOICE {chance.randint(10000, 99999)}", fill=0)
    for line in range(8):
        words = (random.Random(line) if only_the_number else chance).choices(WORDS, k=5)
        draw.text((20, 100 + 18 * line), " ".join(words), fill=0)
    return page


def saved(images, folder, suffixes=None):
    for row, image in enumerate(images):
        path = folder / "ab"[2 * row >= len(images)] / f"{row:03}.{(suffixes or {}).get(row, 'png')}"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    return folder


def compressed(image, quality=60):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def grey(image):
    return np.asarray(image.convert("L"), np.float32)


def test_texts_with_one_vector_are_no_copies_and_no_leaks():
    texts = [sentence(row) for row in range(60)]
    texts[1], texts[2] = f"{texts[0].split()[0]} {texts[1]}", texts[0]
    held = [f"{texts[5].split()[0]} {sentence(99)}", texts[7], f"{texts[9].upper()}!"]
    result = audit(texts, alternating(60), embed=lambda t: by_first_word(map(str.lower, t)), against=(held, [1, 0, 1]))
    assert groups(result) == groups(result, "near_duplicate_of") == [[0, 2]]
    assert result.against["leak"].fillna("").tolist() == ["", "exact", "near"]
    assert result.summary["against"]["conflicting_leaks"] == 1
    assert dropped(result, leaks=True, **EVERY_RULE) == [2, 7, 9]


@pytest.mark.parametrize("options", [{}, {"text_column": "premise"}, {"text_column": "claim"}])
def test_every_column_of_text_counts(options):
    rows = [(sentence(row // 2), sentence(f"claim {(row + 1) // 2}", 6), row % 2) for row in range(40)]
    frame = pd.DataFrame([*rows, rows[4]], columns=["premise", "claim", "label"])
    held = pd.DataFrame([rows[7], (rows[8][0], rows[20][1], 0)], columns=frame.columns)
    result = audit(frame, embed=by_first_word, against=held, **options)
    assert dropped(result, leaks=True, **EVERY_RULE) == [7, 40]


def test_white_icons_on_transparency_are_distinct(tmp_path):
    icons = [icon(row, "white" if row % 5 == 0 else "black") for row in range(40)]
    icons[10] = icons[5]
    result = audit(saved(icons, tmp_path / "icons"))
    assert groups(result) == groups(result, "near_duplicate_of") == [[5, 10]]
    assert result.summary["duplicates"]["indistinct_samples"] == 8


def test_animations_with_one_first_frame_are_distinct(tmp_path):
    frames = [icon(row, "black").convert("LA").getchannel("A") for row in range(40)]
    folder = saved(frames[:30], tmp_path / "clips")
    for name, last in {"x": 31, "y": 32, "z": 31}.items():
        frames[30].save(folder / "b" / f"{name}.gif", save_all=True, append_images=[frames[last]])
    assert dropped(audit(folder)) == [32]


@pytest.mark.parametrize("embed", [None, lambda images: np.array([grey(i.resize((6, 6))).ravel() + 1 for i in images])])
def test_one_image_in_two_formats_is_identical(embed, tmp_path):
    images = [icon(row, "black").getchannel("A") for row in range(30)]
    images[3], images[4] = images[2].convert("RGB"), images[2].convert("RGBA")
    assert groups(audit(saved(images, tmp_path / "images", {3: "bmp"}), embed=embed)) == [[2, 3, 4]]


@pytest.mark.parametrize("as_files", [False, True])
def test_images_that_become_equal_by_size_are_distinct(as_files, tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (30, 64, 64), np.uint8)
    down, across = np.indices((64, 64))
    x[:2] = 128
    x[0, 16:48, 16:48] += np.where(down % 2, 2, -2)[16:48, 16:48].astype(np.uint8)
    x[1, 16:48, 16:48] += np.where(across % 2, 2, -2)[16:48, 16:48].astype(np.uint8)
    x[3] = x[2]
    source = (saved(list(map(Image.fromarray, x)), tmp_path / "x"),) if as_files else (x, np.arange(30) // 15)
    result = audit(*source, size=8)
    assert np.array_equal(*result.data.x[:2])
    assert groups(result) == [[2, 3]] and dropped(result) == [3]


def test_rows_that_only_an_option_makes_equal_are_distinct():
    frame = pd.DataFrame({"a": [1, 2, np.nan, 3, 3, 0, 2], "b": [5, 7, 7, 1, 1, 9, 8], "label": list("xxyyyxy")})
    result = audit(frame, missing="median")
    assert np.array_equal(*result.data.x[1:3])
    assert groups(result) == [[3, 4]] and dropped(result) == [4]
    x = np.array([[1.0, 2], [2, 4], [3, 1], [3, 1], [0, 1]])
    assert dropped(audit(x, [0, 1, 0, 0, 1], unit_norm=True)) == [3]


def test_a_category_that_the_training_set_lacks_is_no_leak():
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "job": ["cook", None, "clerk", "cook"], "label": list("xyxy")})
    held = pd.DataFrame({"a": [2.0, 2.0, 3.0], "job": ["pilot", None, "clerk"], "label": list("yyx")})
    result = audit(frame, categorical="job", missing="median", against=held)
    assert result.against["leak"].fillna("").tolist() == ["", "exact", "exact"]


def test_equal_features_are_not_held_against_the_labels():
    """Two well separated classes, and four texts that the encoder cannot tell apart."""
    labels = alternating(80)
    texts = [sentence(row) for row in range(80)]
    vectors = np.random.default_rng(0).normal(size=(80, 12)) + 6 * np.eye(12)[labels]
    vectors[:4] = vectors[0]
    known = dict(zip(texts, vectors, strict=True))
    result = audit(texts, labels, embed=lambda some: np.array([known[t] for t in some]), only="labels,hull,ceiling")
    assert not result.samples["conflict"].any() and result.samples["doubt"].max() < 0.5
    assert result.summary["duplicates"]["indistinct_samples"] == 4
    assert result.summary["l2"]["min_distance"] == 0 < result.summary["without_conflicts"]["l2"]["min_distance"]
    assert result.summary["without_conflicts"]["samples"] == 76
    said = " ".join(str(result).split())
    assert "4 samples have the very features of a different sample" in said and "disagree" not in said


@pytest.mark.parametrize("only_the_number", [False, True])
def test_forms_of_one_layout_are_no_copies(only_the_number, tmp_path):
    pages = [form(seed, only_the_number=only_the_number) for seed in range(48)]
    pages.append(compressed(pages[40]))
    assert dropped(audit(saved(pages, tmp_path / "forms"), size=48)) == [48]


@pytest.mark.parametrize(
    "edit",
    [
        compressed,
        lambda photo: photo.resize((200, 140)),
        lambda photo: ImageEnhance.Brightness(photo).enhance(1.3),
        lambda photo: compressed(photo.crop((50, 12, 300, 190)).transpose(Image.Transpose.FLIP_LEFT_RIGHT), 85),
    ],
    ids=["compressed", "resized", "brightened", "cropped and mirrored"],
)
def test_an_edited_photo_is_the_same_picture(edit):
    photo = Image.fromarray(load_sample_images().images[0]).resize((320, 214))
    assert same_picture(grey(photo), grey(edit(photo))) and same_picture(grey(edit(photo)), grey(photo))


def test_photos_that_agree_only_from_afar_are_different_pictures():
    chance = np.random.default_rng(0)
    scene = 30 * gaussian_filter(chance.normal(size=(200, 200)), 12)
    one, other = (scene + gaussian_filter(chance.normal(size=scene.shape), 1.5) for _ in range(2))
    assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.9
    assert not same_picture(one, other) and same_picture(one, 2 * one[10:, :-15] + 5)


ARTICLE = "The council voted on Monday to close the old bridge until its cracked piers have been rebuilt next spring"
FOOTER = sentence("footer", 60)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (ARTICLE, f"Bridge shut. {ARTICLE.replace('Monday', 'Tuesday')} (Gazette)", True),
        (ARTICLE, "The old bridge will be closed until next spring, the council decided on Monday", False),
        ("Where is my new card?", "where is my new  crad", True),
        ("Where is my new card?", "Where is my old card?", False),
        ("Refund order 10441", "Refund order 10442", False),
        (f"{FOOTER} The parcel is late", f"{FOOTER} The invoice is wrong", False),
        ("这家餐厅的饺子非常好吃服务也很周到", "这家餐厅的饺子非常好吃服务也很周到啊", True),
        ("客户喜欢饺子", "客户讨厌饺子", False),
        ("😀😀", "😡😡", False),
        (":)", ":(", False),
    ],
)
def test_the_words_decide(one, other, same):
    others = [(f"{FOOTER} {sentence(seed, 3)}",) for seed in range(10)]
    assert same_texts([((one,), (other,)), ((other,), (one,))], [(one,), (other,), *others]) == [same, same]


def test_every_column_must_be_the_same_text():
    rows = [(ARTICLE, "It is closed"), (ARTICLE, "It is open"), (f"{ARTICLE}.", "it is closed")]
    assert same_texts([(rows[0], rows[1]), (rows[0], rows[2])], rows) == [False, True]


def as_an_earlier_release_found_it(result, **tables):
    """Its entries have no revision, and these columns."""
    inner = result_of(result)
    entries = {}
    for name, entry in inner.entries.items():
        changed = {
            table: frame.assign(**{key: cells for key, cells in tables.get(table, {}).items() if key in frame})
            for table, frame in entry.tables.items()
        }
        entries[name] = replace(entry, revision=0, tables=changed)
    inner.adopt(entries)
    return result


def test_clean_confirms_the_copies_of_an_earlier_audit_and_a_new_audit_mends_them(tmp_path):
    icons = [icon(row, "white" if row < 4 else "black") for row in range(30)]
    icons[3] = icons[2]
    folder = saved(icons, tmp_path / "icons")
    held = saved([icon(50, "white"), icons[20]], tmp_path / "held")
    first = pd.array([0] * 4 + [None] * 26, "Int64")
    near = pd.array([0] * 4 + [4, 4] + [None] * 24, "Int64")
    earlier = as_an_earlier_release_found_it(
        audit(folder, against=held),
        samples={"duplicate_of": first, "near_duplicate_of": near},
        against={"leak": pd.array(["exact"] * 2, "string"), "leak_of": pd.array([0, 20], "Int64")},
    )
    opened = wr.open_audit(earlier.save(tmp_path / "audit"))
    assert dropped(opened, leaks=True, **EVERY_RULE) == [3, 20]
    assert groups(opened) == [[0, 1, 2, 3]]
    again = audit(folder, against=held, only="linf", out=tmp_path / "audit")
    assert groups(again) == groups(again, "near_duplicate_of") == [[2, 3]]
    assert again.against["leak"].fillna("").tolist() == ["", "exact"]


def test_an_earlier_audit_whose_inputs_are_gone_drops_nothing_as_a_copy(tmp_path):
    x = np.array([[1.0, 2], [2, 4], [3, 1], [0, 1]])
    found = {"duplicate_of": pd.array([0, 0, None, None], "Int64")}
    earlier = as_an_earlier_release_found_it(audit(x, [0, 0, 1, 1], unit_norm=True), samples=found)
    with pytest.raises(wr.InputError, match="not at hand"):
        dropped(wr.open_audit(earlier.save(tmp_path / "audit")))
