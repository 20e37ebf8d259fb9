import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.quality.photos import alternating

pytestmark = pytest.mark.filterwarnings("error")


def audit(x, y, held, **options):
    return wr.audit(x[~held], y[~held], against=(x[held], y[held]), only="copies", quiet=True, **options)


def share(*data):
    result = audit(*data)
    assert result.summary["against"]["clustered_share"] == result.against["cluster"].notna().mean()
    return result.summary["against"]["clustered_share"]


def said(result):
    return " ".join(repr(result).split())


def every_fifth(rows):
    return np.arange(len(rows)) % 5 == 2


def clips(length, count=12):
    """A camera pans over each scene, so that a long clip's last frame is unlike its first."""
    random = np.random.default_rng(0)
    frames = []
    for _ in range(count):
        scene = Image.fromarray(random.integers(0, 256, (9, 9), np.uint8)).resize((400, 400))
        frames += [scene.resize((16, 16), box=(step, 0, step + 300, 300)) for step in range(length)]
    frames = np.array(frames) + random.normal(0, 2, (len(frames), 16, 16))
    return frames.clip(0, 255).astype(np.uint8), np.repeat(np.arange(count), length)


def visits(patients, each, features):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(patients), each)
    return random.normal(size=(patients, features))[patient] + random.normal(0, 0.1, (len(patient), features)), patient


@pytest.mark.parametrize("length", [10, 30, 100])
def test_clips_straddle_a_split_by_frame_and_not_one_by_clip(length):
    frames, clip = clips(length)
    assert share(frames, clip % 2, every_fifth(clip)) > 0.9
    assert share(frames, clip % 2, clip < 3) == 0


@pytest.mark.parametrize(("patients", "each", "features"), [(60, 25, 20), (100, 6, 10), (8, 400, 150)])
def test_each_patient_is_one_cluster(patients, each, features):
    x, patient = visits(patients, each, features)
    held = every_fifth(patient)
    result = audit(x, patient % 2, held)
    first_rows = np.searchsorted(patient[~held], patient)
    assert result.against["cluster"].tolist() == first_rows[held].tolist()
    assert result.samples["cluster"].tolist() == first_rows[~held].tolist()
    assert share(x, patient % 2, patient < patients // 4) == 0


def test_a_few_clusters_are_found_among_single_samples_and_named_by_their_rows():
    x, _ = visits(3, 40, 150)
    x = np.concatenate([x, np.random.default_rng(1).normal(size=(880, 150))])
    x[1] = x[0]
    result = audit(x, alternating(1000), every_fifth(x), exclude=[32])
    assert result.against["cluster"].dropna().tolist() == [0] * 8 + [33] * 8 + [64] * 8
    assert result.samples["cluster"][:2].tolist() == [0, 0]


def test_units_and_changing_categories_do_not_hide_patients():
    x, patient = visits(40, 25, 8)
    ward = np.eye(4)[np.random.default_rng(0).integers(0, 4, len(x))]
    assert share(np.column_stack([x * 10.0 ** np.arange(-4, 4), ward]), patient % 2, every_fifth(x)) > 0.9


@pytest.mark.parametrize(("classes", "features", "flipped"), [(2, 2, 0), (10, 5, 0), (40, 20, 0.1), (12, 150, 0.1)])
def test_classes_that_lie_far_apart_are_no_clusters(classes, features, flipped):
    random = np.random.default_rng(0)
    y = random.integers(0, classes, 1200)
    x = 30 * random.normal(size=(classes, features))[y] + random.normal(size=(len(y), features))
    y = np.where(random.random(len(y)) < flipped, random.permutation(y), y)
    assert share(x, y, every_fifth(y)) == 0


@pytest.mark.parametrize("measured", [0, 1, 4])
def test_categories_and_whole_numbers_make_no_clusters(measured):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(list("abcd"), 2000) for name in ("job", "town")})
    table = pd.get_dummies(table).assign(age=100 * random.integers(20, 60, 2000))
    x = np.column_stack([table.to_numpy(float), 0.01 * random.normal(size=(2000, measured))])
    assert share(x, alternating(2000), every_fifth(x)) == 0


@pytest.mark.parametrize("features", [1, 2, 3, 6, 30])
def test_samples_that_huddle_by_chance_are_no_clusters(features):
    x = np.random.default_rng(features).normal(size=(1500, features))
    assert share(x, alternating(1500), every_fifth(x)) == 0


def test_clusters_are_told_and_shown_but_nothing_is_dropped_for_them(tmp_path):
    x, patient = visits(20, 30, 20)
    held = every_fifth(x)
    result = audit(x, patient % 2, held)
    assert "120 of 120 test samples lie in 20 tight clusters with training samples" in said(result)
    assert "split by group" in said(result) and "leaks." not in said(result)
    page = wr.write_report(result, tmp_path / "report.html").read_text()
    assert page.count("a cluster of 6 held-out and 24 training samples") == page.count("<small>held out</small>") == 6
    drops = wr.clean(result, leaks=True, quiet=True)
    assert drops.empty and "split by group" in drops.attrs["warnings"][0]
