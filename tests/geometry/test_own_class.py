import numpy as np
import pytest

from wiggleroom._core.runner import Runner
from wiggleroom.geometry import tree
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2 import euclidean, plan, tasks
from wiggleroom.geometry.l2.sweep import Request

MEMORY = 1 << 30


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize("kind", ["mirrored", "one-way", "held-out", "tree"])
def test_own_class_alone_matches_the_whole_search(monkeypatch, kind, dtype):
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(7), [100, 100, 100, 100, 60, 39, 1]))
    values = random.uniform(0, 255, (len(labels), 6)).astype(dtype)
    classes = Classes.of(labels, 400 if kind == "held-out" else None)
    monkeypatch.setattr(plan, "PANEL_SIZE", 100)  # The last classes share a panel.
    if kind == "one-way":
        monkeypatch.setattr(plan, "_LARGEST_SHARED_PANEL", 0)
        monkeypatch.setattr(tasks, "_TASK_PRODUCTS", 1)
    if kind == "tree":
        monkeypatch.setattr(tree, "LEAST_CLASS_SIZE", 1)
    everything = Request(6, own=True)
    own_only = everything._replace(others=False)

    whole_plan = plan.make_plan(values, classes, everything, MEMORY)
    own_plan = plan.make_plan(values, classes, own_only, MEMORY)
    assert whole_plan.use_tree == (kind == "tree")
    assert any(task.mirror >= 0 for task in whole_plan.tasks) == (kind == "mirrored")
    assert 0 < len(own_plan.tasks) < 0.5 * len(whole_plan.tasks)
    assert not plan.make_plan(values, classes, Request(others=False), MEMORY).tasks

    whole = euclidean.search(values, classes, everything, Runner(2, MEMORY))
    own = euclidean.search(values, classes, own_only, Runner(2, MEMORY))
    assert np.isfinite(own.own.distance).sum() >= len(classes.queries) - 1
    np.testing.assert_array_equal(own.own.distance, whole.own.distance)
    np.testing.assert_array_equal(own.own.neighbor, whole.own.neighbor)
    assert (own.other.neighbor == -1).all()
    assert len(own.pairs.sample) == 0
