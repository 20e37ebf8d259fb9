import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs

import wiggleroom as wr
from tests.quality.photos import alternating, brightened, compressed, cropped, embedded, mirrored, photos, resized
from wiggleroom.findings.copies.finding import KIND
from wiggleroom.findings.copies.nominating import Pairs, groups_of_copies
from wiggleroom.results.result import result_of

pytestmark = pytest.mark.filterwarnings("error")


def audit(*data, **options):
    return wr.audit(*data, only="copies", quiet=True, **options)


def groups(result):
    return result.samples.groupby("near_duplicate_of")["index"].agg(list).tolist()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_edited_images_join_their_originals():
    x = photos(200)
    edits = [compressed, resized, brightened, cropped, np.copy]
    x = np.concatenate([x, [edit(x[row]) for row, edit in enumerate(edits)]])
    y = alternating(len(x))
    y[200] = 1
    result = audit(x, y)
    assert groups(result) == [[row, 200 + row] for row in range(5)]
    assert result.summary["near_duplicates"] == {"groups": 5, "samples": 10, "conflicting_groups": 1}


def test_embedded_photos_are_compared_by_their_pixels_too():
    pixels, vectors = photos(200), normal(200, 40)
    pixels[100], pixels[101] = compressed(pixels[0]), mirrored(cropped(pixels[1]))
    vectors[101] = vectors[1] + 1.2 * vectors[101]
    vectors[102] = vectors[2] + 0.1 * vectors[102]
    assert groups(audit(vectors, alternating(200))) == [[2, 102]]
    assert groups(audit(embedded(vectors, alternating(200), pixels))) == [[0, 100], [1, 101]]


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_an_original_gathers_ten_copies_at_any_scale(scale):
    x = normal(300, 30)
    x[290:] = x[7] + 0.05 * x[290:]
    assert groups(audit(x * scale, alternating(300))) == [[7, *range(290, 300)]]


def test_every_sample_may_have_copies():
    x = np.repeat(normal(60, 30), 5, axis=0) + 0.02 * normal(300, 30, seed=1)
    assert groups(audit(x, alternating(300))) == np.arange(300).reshape(60, 5).tolist()


def test_rows_count_the_input_as_given():
    x = normal(100, 30)
    x[[50, 60]] = x[40] + 0.01
    assert groups(audit(x, alternating(100), exclude=[3, 50])) == [[40, 60]]


def test_a_chain_does_not_become_one_group():
    chain = Pairs(np.column_stack([np.arange(8), np.arange(1, 9)]), np.full(8, 0.5))
    assert groups_of_copies(chain, np.arange(9)).tolist() == [0, 0, 0, 3, 3, 3, 6, 6, 6]


@pytest.mark.parametrize(
    "x",
    [
        normal(2000, 1),
        normal(2000, 2),
        normal(2000, 5),
        load_iris().data,
        (normal(1000, 30) > 0.8) * 1.0,
        np.column_stack([normal(1000, 12) > 0.8, normal(1000, seed=1)]),
        np.where(np.arange(300)[:, None] < 2, 9999 * np.eye(20)[0], 0) + normal(300, 20),
    ],
    ids=["line", "plane", "five", "iris", "binary", "mixed", "two wild rows"],
)
def test_chance_closeness_is_no_copy(x):
    samples = audit(x, alternating(len(x))).samples
    assert samples["near_duplicate_of"].equals(samples["duplicate_of"])


def test_small_tight_classes_are_no_copies():
    assert groups(audit(*make_blobs(300, 20, centers=60, cluster_std=0.2, random_state=0))) == []


@pytest.mark.parametrize("shape", [(1,), (40,), (8, 8)])
@pytest.mark.parametrize("count", [3, 5, 80])
def test_tiny_and_identical_sets(shape, count):
    assert groups(audit(np.ones((count, *shape)), alternating(count))) == [list(range(count))]
    assert groups(audit(normal(count, *shape), alternating(count))) == []


def test_threads_do_not_matter():
    x = photos(300)
    x[250:] = [cropped(pixels) for pixels in x[:50]]
    one, three = (groups(audit(x, alternating(300), threads=threads)) for threads in (1, 3))
    assert one == three and len(one) > 30


def test_groups_with_two_labels_come_first_and_with_both():
    x, y = normal(200, 30), np.zeros(200, int)
    y[100:] = 1
    x[1], x[11:13], x[21:24], x[150], x[160] = x[0], x[10] + 0.01 * x[11:13], x[20], x[20] + 0.01, x[30]
    cases = KIND.cases(result_of(audit(x, y)))
    found = [(case["queue"].iloc[0], case["row"].tolist()) for _, case in cases.groupby("case", sort=False)]
    assert found == [
        ("conflicts", [30, 160]),
        ("copies", [20, 150, 21, 22, 23]),
        ("copies", [10, 11, 12]),
        ("copies", [0, 1]),
    ]
