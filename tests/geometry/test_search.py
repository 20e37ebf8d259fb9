"""The short cuts of the L2 search, on classes large enough or many enough to take them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests import naive
from wiggleroom._core.runner import Runner
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2 import euclidean, ordering, plan
from wiggleroom.geometry.l2.sweep import Request


@pytest.mark.parametrize("step", [1, 0.5])
def test_ties_go_to_the_lower_index_in_any_order_of_the_members(step, monkeypatch):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (600, 12)) * step  # Halves take the float product.
    y = random.integers(0, 3, 600)
    monkeypatch.setattr(plan, "PANEL_SIZE", 1)
    plain = euclidean.search(x, Classes.of(y), Request(9, own=True), Runner(1))
    monkeypatch.setattr(ordering, "LEAST_MEMBERS", 2)
    found = euclidean.search(x, Classes.of(y), Request(9, own=True), Runner(1))

    distances = cdist(x, x)
    np.testing.assert_array_equal(found.other.neighbor, naive.nearest_other(distances, y)[1])
    for a, b in np.argwhere(~np.eye(3, dtype=bool)):
        between = np.where(np.outer(y == a, y == b), distances, np.inf)
        assert (found.margins.sample[a, b], found.margins.neighbor[a, b]) == divmod(between.argmin(), 600)
    np.testing.assert_array_equal(found.own.neighbor, plain.own.neighbor)
    np.testing.assert_allclose([found.hull, found.own_hull], [plain.hull, plain.own_hull], atol=1e-9)


@pytest.mark.parametrize("kind", [np.uint8, np.float32])
@pytest.mark.parametrize("size", [3, 70])
def test_the_screen_drops_no_pair_that_matters(kind, size, monkeypatch):
    random = np.random.default_rng(0)
    y = np.arange(420) // size
    x = 128 + (random.normal(size=(420, 30)) + random.normal(size=(420, 30))[y] / 2) * 60 / np.arange(2, 32)
    x = x.clip(0, 255).astype(kind)
    monkeypatch.setattr(plan, "PANEL_SIZE", 150)
    every, pruned = (euclidean.search(x, Classes.of(y), Request(30, kept), Runner(1)) for kept in (True, False))
    np.testing.assert_array_equal(pruned.hull, every.hull)
    np.testing.assert_array_equal(pruned.margins, every.margins)
    np.testing.assert_array_equal(pruned.other.neighbor, naive.nearest_other(cdist(x, x), y)[1])
    assert pruned.pairs.locally_critical().sum() == every.pairs.locally_critical().sum()
    assert not every.pairs.unconverged().any()
