import numpy as np
import pytest

from tests import naive
from tests.cases import CASES, case
from wiggleroom._core import jit
from wiggleroom.geometry.hull import screen
from wiggleroom.geometry.hull.outline import Outline
from wiggleroom.geometry.hull.screen import SHARES_ROOM, blend
from wiggleroom.geometry.products.points import Points, error_scale


@jit._compiled
def _clears(row, space, query, starts, outline, cutoff, seen, scratch):
    error = error_scale(space.values, query, space.centre, space.unit, space.rounding)
    screen.survey(row, starts, outline, error, space.rounding, seen)
    return seen.room[0] > cutoff**2 or screen.clears(row, outline, 0, 0, seen, cutoff, error, space.rounding, scratch)


def cleared(x, is_member, shares):
    """For each other sample, whether the screen puts the members' hull beyond these shares of its true distance."""
    points = Points.of(x, 1 << 30)
    members = np.flatnonzero(is_member)
    starts = np.array([0, len(members)])
    outline = Outline.of(points.gram(members), starts)
    buffers = screen.Survey(*np.zeros((4, 1))), screen.Scratch.allocate(len(members))
    values = points.values.astype(float)
    answers = []
    for query in np.flatnonzero(~is_member):
        row = points.block(np.array([query]), members)[0, : len(members)]
        distance = naive.hull_distance(values[query], values[members]) * points.unit
        answers.append([_clears(row, points.space, query, starts, outline, s * distance, *buffers) for s in shares])
    return np.array(answers)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("float32", "uint16", "many floats")])
def test_the_screen_never_claims_more_room_than_there_is(name):
    x, y = case(name)
    x = x if x.dtype == np.uint8 else x.astype(float)
    for is_member in (y < 2, y == 3):
        assert not cleared(x, is_member, [1 + 1e-6]).any()


def test_the_screen_comes_near_the_true_distance():
    random = np.random.default_rng(0)
    x = random.normal(size=(330, 100)) / np.arange(5, 105) ** 0.5
    most, too_much = cleared(x, np.arange(len(x)) >= 30, [0.9, 1 + 1e-6]).mean(axis=0)
    assert most > 0.9
    assert too_much == 0


def test_blending_rounds_every_product_down():
    random = np.random.default_rng(0)
    blended = jit._compiled(lambda *arguments: blend(*arguments))
    for taken in (1, 3000, 65535):
        slopes, base = random.integers(0, [[65000], [33000]], (2, 96)).astype(np.uint16)
        codes = random.integers(0, 256, 96, np.uint8)
        towards = base + (codes.astype(int) * 256 * 32000 >> 16)
        expected = (slopes.astype(int) * (65536 - taken) >> 16) + (towards * taken >> 16)
        shares = tuple(np.array([65536 - taken, taken, 32000], np.uint16))
        assert blended(slopes, base, codes, shares, np.empty(SHARES_ROOM, np.uint16)) == expected.min()
        np.testing.assert_array_equal(slopes, expected)
