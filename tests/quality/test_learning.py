import numpy as np
import pytest
from scipy.spatial.distance import cdist

from wiggleroom.findings.labels.learning import learned_doubt
from wiggleroom.geometry.neighbors.lists import NeighborLists

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.random((1200, 2))
LABELS = np.arange(1200) % 4
LIKELY = (LABELS + RANDOM.integers(1, 4, 1200)) % 4
DOUBT = RANDOM.beta(1, 4, 1200)
LISTS = NeighborLists(np.argsort(cdist(POINTS, POINTS))[:, 1:17], np.sort(cdist(POINTS, POINTS))[:, 1:17])


def found_in_100_looks(wrong):
    """In the first order, and in the one that learns."""
    seen = np.arange(0)
    for _ in range(50):
        scores = learned_doubt(DOUBT, LABELS, LIKELY, LISTS, seen, np.where(wrong, LIKELY, LABELS)[seen])
        scores[seen] = -1
        seen = np.append(seen, np.argsort(-scores)[:2])
    return wrong[np.argsort(-DOUBT)[:100]].sum(), wrong[seen].sum()


@pytest.mark.parametrize("wrong", [(LABELS == 1) & (LIKELY == 2), POINTS[:, 0] < 0.15], ids=["a pair", "a region"])
def test_mistakes_that_follow_a_pattern_are_found_sooner(wrong):
    first, learnt = found_in_100_looks(wrong)
    assert learnt > 2 * first > 0


def test_an_order_that_is_already_right_loses_little():
    first, learnt = np.sum([found_in_100_looks(np.random.default_rng(n).random(1200) < DOUBT) for n in (1, 2, 3)], 0)
    assert learnt > 0.9 * first


def test_with_nothing_decided_the_doubt_stands():
    np.testing.assert_array_equal(learned_doubt(DOUBT, LABELS, LIKELY, LISTS, np.arange(0), np.arange(0)), DOUBT)


def test_a_drop_or_a_relabel_raises_the_doubt_of_a_classmate_and_a_keep_lowers_it():
    dropped, relabelled, kept = (
        learned_doubt(DOUBT, LABELS, LIKELY, LISTS, np.array([0]), np.array([answer]))[4] for answer in (-1, 2, 0)
    )
    assert dropped == relabelled > DOUBT[4] > kept


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [0, 16])
def test_certain_doubts_that_prove_false_and_empty_lists_still_give_scores(length):
    lists = NeighborLists(np.full((4, length), -1), np.full((4, length), np.inf))
    labels = np.array([0, 0, 1, 1])
    scores = learned_doubt(np.array([1, 0.5, 0, 0.5]), labels, 1 - labels, lists, np.array([0, 2]), np.array([0, -1]))
    assert np.isfinite(scores).all() and scores[1] < scores[3]
