import re

import numpy as np
import pytest

import wiggleroom as wr
from tests.quality.photos import alternating, brightened, compressed, cropped, embedded, photos, resized

pytestmark = pytest.mark.filterwarnings("error")


def audit(*data, **options):
    return wr.audit(*data, only="copies", quiet=True, **options)


def leaks(result):
    held = result.against
    assert held["leak_score"].between(0, 1).all() and held["leak_of"].notna().all()
    assert ((held["leak_score"] > 0.5) == held["leak"].notna()).all()
    return held.dropna(subset="leak")[["index", "leak_of"]].apply(tuple, axis=1, result_type="reduce").tolist()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("as_floats", [False, True])
def test_edited_training_images_are_leaks(as_floats):
    x, held = photos(200), photos(40, seed=1)
    held[:5] = [edit(x[10 + row]) for row, edit in enumerate([compressed, resized, brightened, cropped, np.copy])]
    result = audit(x, alternating(200), against=(held / 255 if as_floats else held, alternating(40)), exclude=[2])
    assert leaks(result) == [(row, 10 + row) for row in range(5)]
    assert "row 4 is the same as row 14" in " ".join(repr(result).split())
    assert (result.summary["against"]["exact_leaks"], result.summary["against"]["near_leaks"]) == (1, 4)


def test_embedded_photos_leak_only_if_their_pixels_agree():
    pixels, held_pixels = photos(200), photos(40, seed=1)
    vectors, held = normal(200, 40), normal(40, 40, seed=1)
    held_pixels[0] = compressed(pixels[7])
    held_pixels[1] = pixels[8, 10:, :22].repeat(2, 0).repeat(2, 1)[6:38, 6:38]
    held[1:3] = vectors[8:10] + 0.3 * held[1:3]
    result = audit(embedded(vectors, alternating(200), pixels), against=embedded(held, alternating(40), held_pixels))
    assert leaks(result) == [(0, 7), (1, 8)]


def test_repeats_in_the_training_set_do_not_hide_a_leak():
    x, held = normal(300, 40), normal(40, 40, seed=1)
    x[:30] = x[0]
    held[3] = x[0] + 0.3 * held[3]
    assert leaks(audit(x, alternating(300), against=(held, alternating(40)))) == [(3, 0)]


def test_in_a_plane_chance_closeness_is_no_leak():
    assert leaks(audit(normal(1000, 2), alternating(1000), against=(normal(300, 2, seed=1), alternating(300)))) == []


@pytest.mark.parametrize("shape", [(1,), (40,), (8, 8)])
def test_tiny_and_identical_sets(shape):
    held = np.stack([np.ones(shape), np.zeros(shape), np.zeros(shape)])
    assert leaks(audit(np.ones((3, *shape)), [0, 1, 1], against=(held, [0, 1, 1]))) == [(0, 1)]


@pytest.mark.parametrize(
    ("x", "seen"),
    [
        (normal(300, 20, seed=1), "copies, leaks or outliers"),
        (photos(100), "copies, leaks or outliers"),
        (np.random.default_rng(0).random((300, 2)), "outliers"),
        (np.random.default_rng(0).integers(0, 3, (300, 30)), "outliers"),
        (photos(18), "copies"),
        (normal(4, 20), None),
    ],
    ids=["vectors", "photos", "plane", "categories", "a dozen photos", "three samples"],
)
def test_no_sign_is_said_only_of_what_could_have_been_seen(x, seen):
    y, cut = alternating(len(x)), len(x) * 3 // 4
    result = wr.audit(x[:cut], y[:cut], against=(x[cut:], y[cut:]), only="copies,outliers", quiet=True)
    assert re.findall(r"No sign of (.*?)\.", " ".join(repr(result).split())) == ([seen] if seen else [])
