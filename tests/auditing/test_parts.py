import itertools
import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import wiggleroom as wr
from tests.auditing import toy_finding
from tests.cases import blobs
from wiggleroom import topics
from wiggleroom.engine import pipeline
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.results.store import Store
from wiggleroom.review.desk import Change, Desk
from wiggleroom.robustness import ceiling as radii

X, Y = blobs(90, 3)
IMAGES = np.random.default_rng(0).integers(0, 256, (90, 3, 3), np.uint8)
IMAGES[1] = IMAGES[0]


@pytest.fixture
def computed(monkeypatch):
    """The names of the parts that are computed."""
    names, compute = [], pipeline._compute
    monkeypatch.setattr(pipeline, "_compute", lambda part, audit: names.append(part.name) or compute(part, audit))
    return names


@pytest.fixture
def registered():
    topics.KINDS.append(toy_finding.KIND)
    yield
    topics.KINDS.remove(toy_finding.KIND)


def test_a_registered_kind_reaches_verdict_report_review_clean_and_gates(registered, computed, command, tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=Y)
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    loners = np.flatnonzero(Y[distances.argmin(axis=1)] != Y).tolist()
    status, out, _ = command("audit", "d.npz", "--only", "loners", "--require", f"loners.samples>={len(loners)}")
    sentence = f"{len(loners)} samples are flagged."
    assert status == 0 and re.search(rf"Loners +{sentence}\s+- row {loners[0]}\n", out)
    assert command("audit", "d.npz", "--only", "loners", "--require", "loners.samples<=0")[0] == 1
    assert computed.count("loners") == 1
    assert "Did you mean loners.samples?" in command("audit", "d.npz", "--require", "loners.sample<=0")[2]

    chapter = (
        (tmp_path / "d-audit" / "report.html").read_text().split('<section id="loners">')[1].split("</section>")[0]
    )
    assert sentence in chapter and f"row {loners[1]}<" in chapter and f"{X[loners[1], 0]:.5g}" in chapter

    store = Store("d-audit")
    desk = Desk(store.open(), store, [])
    (queue,) = desk.findings().queues
    assert (queue.title, [case.rows for case in queue.cases]) == ("Loners", [[row] for row in loners])
    keep = {"before": None, "after": ("keep", "")}
    desk.decide("a", [Change(row=loners[0], about="loner", **keep), Change(row=loners[1], about="outlier", **keep)])

    assert wr.clean(wr.open_audit("d-audit"), drop="loners")["index"].tolist() == loners
    assert command("clean", "d-audit", "--drop", "loners", "--decisions")[0] == 0
    assert pd.read_csv("d-audit/drop.csv")["index"].tolist() == loners[1:]
    assert "--drop takes" in command("clean", "d-audit", "--drop", "loner")[2]


def test_wrong_labels_need_no_search_for_hulls(computed):
    wr.audit(X, Y, only="labels")
    assert set(computed) == {
        "duplicates",
        "neighbors",
        "copies",
        "labels",
        "spot_check",
        "without_conflicts",
        "digests",
    }


def test_asking_for_more_computes_only_what_is_new(computed, tmp_path, monkeypatch):
    def newly(**options):
        computed.clear()
        wr.audit(X, Y, out=tmp_path, **options)
        return set(computed)

    assert newly(only="hull") == {"l2", "hull", "units", "duplicates", "without_conflicts", "digests"}
    wr.models.probe(wr.open_audit(tmp_path), {"m": lambda x: x[:, :3]}, force=True).save(tmp_path)
    requests, search = [], euclidean.search
    monkeypatch.setattr(euclidean, "search", lambda *given: requests.append(given[2]) or search(*given))
    assert newly(only="linf") == {"linf", "without_conflicts"} and not requests
    assert newly(only="hull,linf") == set()
    for_held_out = {"own_l2", "against", "against_linf", "neighbors", "leaks"}
    assert newly(only="linf", against=(X[:9] + 0.1, Y[:9])) == for_held_out
    assert not requests[0].others
    assert newly(only="hull", all_pairs=True) == {"hull"}
    assert newly(only="hull") == set()
    assert {"hull", "linf", "against", "probe"} <= set(wr.open_audit(tmp_path).summary)


@pytest.mark.parametrize("order", list(itertools.permutations(["labels", "perception", "ceiling"])))
def test_parts_added_in_any_order_give_the_result_of_one_call(order, tmp_path):
    options = {"against": (IMAGES[:9] // 2, Y[:9]), "epsilon": "l2:0.4"}
    whole = wr.audit(IMAGES, Y, only=["hull", *order], **options)
    wr.audit(IMAGES, Y, only="hull", out=tmp_path)
    for part in order:
        wr.audit(IMAGES, Y, only=part, out=tmp_path, **options)
    pieced = wr.open_audit(tmp_path)
    assert pieced.summary | {"notes": 0} == whole.summary | {"notes": 0}
    assert set(pieced.summary["notes"]) == set(whole.summary["notes"])
    pd.testing.assert_frame_equal(pieced.samples, whole.samples, check_exact=True)
    pd.testing.assert_frame_equal(pieced.against, whole.against, check_like=True, check_exact=True)


def test_the_requested_radii_are_those_of_the_latest_call(tmp_path, monkeypatch):
    graphs, bracket = [], radii.bracket
    monkeypatch.setattr(radii, "bracket", lambda *given: graphs.append(given[2]) or bracket(*given))

    def requested(*epsilons):
        wr.audit(X, Y, only="linf", epsilon=epsilons, out=tmp_path)
        return [(found["norm"], found["epsilon"]) for found in wr.open_audit(tmp_path).summary["ceiling"]["requested"]]

    assert requested("l2:0.5", "l2:1") == [("l2", 0.5), ("l2", 1)]
    assert requested("linf:0.5", "l2:1/2") == [("linf", 0.5), ("l2", 0.5)]
    assert requested() == []
    assert requested("l2:1") == [("l2", 1)] and len(graphs) == 3


def test_a_loose_ceiling_is_computed_again_with_more_memory(tmp_path):
    x, y = blobs(900, 3)

    def ceiling(memory):
        return wr.audit(x, y, only="linf", epsilon="l2:5", memory=memory, out=tmp_path).summary

    assert not ceiling("16M")["ceiling"]["requested"][0]["whole_graph"]
    for memory in ("1G", "16M"):
        summary = ceiling(memory)
        assert summary["ceiling"]["requested"][0]["whole_graph"] and "subgraph" not in str(summary["notes"])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"data": IMAGES // 2}, "other data"),
        ({"exclude": [3]}, "other data"),
        ({"neighbors": 2}, "neighbors 9, not 2"),
        ({"observer": "masking"}, "observer"),
        ({"against": (IMAGES[:8], Y[:8])}, "another held-out set"),
    ],
)
def test_what_would_replace_finished_work_needs_overwrite(other, cause, tmp_path):
    first = {"data": IMAGES, "labels": Y, "against": (IMAGES[:9], Y[:9]), "out": tmp_path}
    before = wr.audit(**first).summary
    with pytest.raises(wr.InputError, match=f"{cause}.*--overwrite"):
        wr.audit(**first | other)
    assert wr.open_audit(tmp_path).summary == before
    assert wr.audit(**first | other, overwrite=True).summary != before


@pytest.mark.parametrize(
    ("key", "nearest"),
    [
        ("hull.min_distanse", "hull.min_distance"),
        ("ceiling.requested.1.atmost", "ceiling.requested.1.at_most"),
        ("ceiling.requested.at_most", "ceiling.requested.0.at_most"),
        ("duplicate.groups", "duplicates.groups"),
        ("data.class_size.cat", "data.class_sizes.cat"),
    ],
)
def test_a_mistyped_gate_is_refused_before_any_work(key, nearest, command, tmp_path):
    status, _, message = command("audit", "absent.npz", "--require", f"{key}>=0")
    assert status == 2 and f"Did you mean {nearest}?" in message and not list(tmp_path.iterdir())
