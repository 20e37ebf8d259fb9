from fractions import Fraction

import numpy as np
import pytest

import wiggleroom as wr
from tests import naive
from tests.cases import blobs, case
from wiggleroom._core.runner import Runner
from wiggleroom.geometry import tree
from wiggleroom.geometry.conflicts.graph import Reach, conflict_graph

NORMS = {"l2": 2, "linf": np.inf}


@pytest.mark.parametrize(
    "name", ["uint8", "float32", "binary", "halves", "huge offset", "duplicates", "tight clusters"]
)
@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("use_tree", [False, True])
def test_edges_are_those_of_brute_force(name, norm, use_tree, monkeypatch):
    monkeypatch.setattr(tree, "suits", lambda *_: use_tree)
    x, y = case(name)
    table = naive.distances(x, norm)
    for reach in (0, 1, 2, np.quantile(table, 0.1) * 1.0001):
        graph = conflict_graph(x, y, Reach(norm, Fraction(reach)), Runner())
        assert sorted(map(tuple, graph.edges.T)) == list(
            map(tuple, np.argwhere((table <= reach) & np.less.outer(y, y)))
        )


@pytest.mark.parametrize("seed", range(24))
def test_the_bracket_holds_the_optimum(seed):
    (x, y), norm = blobs(13, 2, 2 + seed % 4, seed), list(NORMS)[seed % 3 == 0]
    radii = (0.2, 0.5, 1, 9)
    result = wr.audit(x, y, only="linf", epsilon=[(norm, radius) for radius in radii])
    table, different = naive.distances(x, NORMS[norm]), np.not_equal.outer(y, y)
    for radius, found in zip(radii, result.summary["ceiling"]["requested"], strict=True):
        best = naive.largest_independent_set((table <= 2 * radius) & different) / len(x)
        assert found["at_least"] <= best <= found["at_most"] + 1e-12
        assert y.max() > 1 or found["at_least"] == pytest.approx(found["at_most"])
    assert found["at_most"] == pytest.approx(np.bincount(y).max() / len(x), abs=0.16)  # Below one half too.


def test_the_conflict_free_radius_is_a_quantile_of_the_nearest_distances():
    x, y = blobs(200, 3)
    result = wr.audit(x, y, only="ceiling")
    distance, _ = naive.nearest_other(naive.distances(x), y)
    limit = result.summary["ceiling"]["l2"]["epsilon_95"]
    assert np.mean(distance > 2 * limit * (1 - 1e-9)) >= 0.95 > np.mean(distance > 2 * limit * (1 + 1e-9))


def test_a_graph_over_the_budget_gives_valid_bounds_and_says_so():
    x, y = blobs(3000, 4, 2)
    whole, part = (wr.audit(x, y, only="linf", epsilon="l2:0.9", memory=size) for size in ("1G", "16M"))
    exact, found = (result.summary["ceiling"]["requested"][0] for result in (whole, part))
    assert exact["whole_graph"] and not found["whole_graph"] and found["edges"] == exact["edges"]
    assert found["at_least"] <= exact["at_least"] == exact["at_most"] <= found["at_most"]
    assert "subgraph" in part.summary["notes"][-1]
    dropped = wr.clean(part, epsilon="l2:0.9", memory="16M")
    kept = np.setdiff1d(np.arange(3000), dropped["index"])
    assert naive.nearest_other(naive.distances(x[kept]), y[kept])[0].min() > 1.8


def test_a_graph_over_the_budget_falls_back_on_the_band(monkeypatch):
    monkeypatch.setattr("wiggleroom.geometry.conflicts.graph._MOST_EDGES", 20)
    x, y = blobs(150, 3, 2)
    band = wr.audit(x, y, only="ceiling").ceiling("l2").iloc[60]
    (found,) = wr.audit(x, y, only="linf", epsilon=("l2", band["epsilon"])).summary["ceiling"]["requested"]
    assert not found["whole_graph"]
    assert band["at_least"] <= found["at_least"] <= found["at_most"] <= band["at_most"] < 1 - 20 / 150


def test_a_typed_radius_meets_its_ties():
    x = np.array([0, 16, 33, 49], np.uint8).reshape(4, 1, 1)
    radii = ["linf:8/255", "l2:8/255", "linf:0.0313"]
    found = wr.audit(x, [0, 1, 0, 1], only="linf", epsilon=radii).summary["ceiling"]["requested"]
    assert [entry["edges"] for entry in found] == [2, 2, 0]
