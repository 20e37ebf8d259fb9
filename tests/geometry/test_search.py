"""The short cuts of the L2 search, on classes large enough or many enough to take them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests import naive
from tests.cases import blobs
from wiggleroom._core.runner import Runner
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2 import euclidean, plan, tasks
from wiggleroom.geometry.l2.effort import Prices
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.products.points import Points


@pytest.mark.parametrize("step", [1, 0.5])
def test_ties_go_to_the_lower_index_in_any_order_of_the_members(step, monkeypatch):
    random = np.random.default_rng(0)
    x = random.integers(0, 2, (600, 12)) * step  # Halves take the float product.
    y = random.integers(0, 3, 600)
    monkeypatch.setattr(plan, "PANEL_SIZE", 1)
    plain = euclidean.search(x, Classes.of(y), Request(9, own=True), Runner(1))
    monkeypatch.setattr(tasks, "LEAST_MEMBERS", 2)
    found = euclidean.search(x, Classes.of(y), Request(9, own=True), Runner(1))

    distances = cdist(x, x)
    np.testing.assert_array_equal(found.other.neighbor, naive.nearest_other(distances, y)[1])
    for a, b in np.argwhere(~np.eye(3, dtype=bool)):
        between = np.where(np.outer(y == a, y == b), distances, np.inf)
        assert (found.margins.sample[a, b], found.margins.neighbor[a, b]) == divmod(between.argmin(), 600)
    np.testing.assert_array_equal(found.own.neighbor, plain.own.neighbor)
    np.testing.assert_allclose(found.hull, plain.hull, atol=1e-9)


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


@pytest.mark.parametrize("scouted", [False, True])
def test_a_small_budget_passes_panels_by_groups_and_changes_nothing(scouted, monkeypatch):
    x, y = blobs(1200, 16, 12)
    classes = Classes.of(y)
    request = Request(8, own=True)
    monkeypatch.setattr(plan, "PANEL_SIZE", 100)
    monkeypatch.setattr(plan, "SCRATCH_BYTES", 0)
    monkeypatch.setattr(Prices, "scouting_pays", lambda *_: False)
    whole = euclidean.search(x, classes, request, Runner(2, 1 << 30))

    monkeypatch.setattr(Prices, "scouting_pays", lambda *_: scouted)
    built = []
    gram = Points.gram
    monkeypatch.setattr(Points, "gram", lambda points, rows: built.append(y[rows[0]]) or gram(points, rows))
    memory = 650_000
    small_plan = plan.make_plan(x, classes, request, memory)
    assert small_plan.grams_held == 7
    assert sum(task.mirror >= 0 for task in small_plan.tasks) == 12 * 11 // 2
    small = euclidean.search(x, classes, request, Runner(1, memory))

    assert len(built) <= 12 + 8 + 4 + 12 * scouted
    for name in ("other", "own", "margins", "pairs"):
        for found, expected in zip(getattr(small, name), getattr(whole, name), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
