import numpy as np
import pytest
from sklearn.datasets import load_iris

import wiggleroom as wr
from tests.quality.photos import alternating, embedded, photos
from wiggleroom.findings.outliers import KIND
from wiggleroom.results.result import result_of

pytestmark = pytest.mark.filterwarnings("error")


def audit(*data, **options):
    return wr.audit(*data, only="outliers", quiet=True, **options)


def flagged(*data):
    result = audit(*data)
    samples = result.samples
    assert samples["outlier_score"].between(0, 1).all()
    assert result.summary["outliers"]["samples"] == samples["outlier"].sum()
    return np.flatnonzero(samples["outlier"]).tolist()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def with_junk():
    x = photos(400)
    x[:30] = np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3))
    x[30:36] = np.array([0, 0, 90, 110, 255, 255])[:, None, None, None]
    x[36] = 110 + x[0] % 3
    return x


def test_noise_and_blank_images_are_flagged():
    assert flagged(with_junk(), alternating(400)) == list(range(37))


def test_embedded_junk_is_known_by_its_pixels():
    assert flagged(embedded(normal(400, 40), alternating(400), with_junk())) == list(range(37))


def test_classes_of_noise_and_of_blank_images_are_real():
    x, y = with_junk(), alternating(400)
    x[30:37] = 255
    y[:30], y[30:37] = 2, 3
    assert flagged(x, y) == []


@pytest.mark.parametrize("features", [2, 30])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_a_far_batch_cannot_hide_together(features, scale):
    x = np.random.default_rng(0).random((1000, features))
    x[:30] = 4 + 0.1 * x[:30]
    assert flagged(x * scale, alternating(1000)) == list(range(30))


@pytest.mark.parametrize("size", [1, 3, 30])
def test_a_small_far_class_is_real(size):
    x, y = np.random.default_rng(0).random((1000, 30)), alternating(1000)
    x[:size] += 4
    y[:size] = 2
    assert flagged(x, y) == []


def test_a_tight_batch_among_the_classes_is_junk_unless_it_shares_a_label():
    x, y = normal(1000, 40), np.arange(1000) % 10
    x[:20] = x[0] + 0.1 * normal(20, 40, seed=1)
    assert flagged(x, y) == list(range(20))
    y[:20] = 0
    assert flagged(x, y) == []


def test_a_vector_of_zeros_among_embeddings():
    x = normal(300, 200)
    x[5] = 0
    assert flagged(x, alternating(300)) == [5]


@pytest.mark.parametrize(
    "x",
    [
        normal(2000, 2),
        normal(2000, 20),
        (normal(2000, 12) > 0.8) * 1.0,
        (normal(2000, 200) > 2) * 1.0,
        normal(2000, 4).round(),
    ],
    ids=["plane", "twenty", "binary", "sparse", "whole numbers"],
)
def test_ordinary_samples_are_hardly_ever_flagged(x):
    assert len(flagged(x, alternating(2000))) <= 6


def test_iris_and_digits_have_none(digits):
    assert flagged(*load_iris(return_X_y=True)) == flagged(*digits) == []


@pytest.mark.parametrize("shape", [(1,), (40,), (8, 8)])
@pytest.mark.parametrize("count", [3, 5, 80])
def test_tiny_and_identical_sets(shape, count):
    assert flagged(np.ones((count, *shape)), alternating(count)) == []
    assert flagged(np.random.default_rng(0).random((count, *shape)), alternating(count)) == []


def test_the_worst_are_shown_first_whatever_the_threads():
    x = np.random.default_rng(0).random((600, 30))
    x[np.arange(30), np.arange(30)] = 10 * np.arange(1, 31)
    one, three = (audit(x, alternating(600), exclude=[29], threads=threads) for threads in (1, 3))
    assert KIND.cases(result_of(one))["row"].tolist()[:24] == list(range(28, 4, -1))
    assert one.samples["outlier_score"].equals(three.samples["outlier_score"])
