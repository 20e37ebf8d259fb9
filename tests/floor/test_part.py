import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import wiggleroom as wr
from tests.cases import CASES, blobs, case
from wiggleroom.perception import Observer
from wiggleroom.perception.observer import steps_within
from wiggleroom.report.verdict import statements
from wiggleroom.results.result import result_of
from wiggleroom.robustness import floor
from wiggleroom.robustness.verdict import who_beats


def audited(x, y=None, **options):
    return wr.audit(x, y, only="floor", quiet=True, **options)


def said(result):
    return " ".join(statement.text for statement in statements(result_of(result)))


@pytest.mark.parametrize("seed", range(12))
def test_the_floor_is_never_above_the_ceiling_of_the_same_samples(seed):
    random = np.random.default_rng(seed)
    x, y = blobs(40, random.integers(1, 7), random.integers(2, 5), seed)
    x = np.rint(x * 2) if seed % 3 == 0 else x
    x[:8] = x[random.integers(40, size=8)]  # Duplicates, most of them in conflict.
    radii = [f"{norm}:{radius}" for norm in ("l2", "linf") for radius in (0, 0.1, 0.5, 1, 2)]
    held_out = {"against": (x[::2] + seed % 2, y[::2])} if seed % 4 < 2 else {}
    softness = [0, 0.5, "auto"][seed // 4]
    summary = audited(x, y, epsilon=radii, floor_samples="all", softness=softness, **held_out).summary["floor"]
    assert summary["requested"][0]["certified"] > 0 and len(summary["requested"]) == len(radii)
    for found in summary["requested"]:
        assert found["interval"] == [found["certified"]] * 2
        assert found["certified"] <= min(found["at_most"], found["accuracy"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CASES)
def test_hard_data_gets_a_floor(name):
    summary = audited(*case(name), epsilon="l2:0", floor_samples=20).summary["floor"]
    assert summary["requested"][0]["certified"] <= summary["requested"][0]["accuracy"] < 0.8  # The labels are random.


def test_each_sample_is_proved_as_by_a_classifier_that_never_saw_it_or_its_copies():
    x, y = blobs(30, 4)
    x[3] = x[0]
    y[-1] = 3
    proofs = floor.Proofs(**result_of(audited(x, y, softness=0.5)).arrays("floor-training-300-0.5"))
    apart = cdist(x, x, "chebyshev")
    for row in range(29):
        rest = (apart[row] > 0) | (y != y[row])
        alone = wr.HullClassifier(0.5).fit(x[rest], y[rest]).certify(x[[row]], y[[row]])
        assert 0.99 * alone.lower[0] <= proofs.hull_l2[row] <= alone.upper[0]
        lead = apart[row, y != y[row]].min() - apart[row, rest & (y == y[row])].min()
        assert proofs.nearest_linf[row] == pytest.approx(max(lead, 0) / 2) and proofs.nearest_right[row] == (lead > 0)
    assert not proofs.hull_right[29] and proofs.hull_l2[29] == proofs.nearest_linf[29] == 0


def test_linf_names_the_better_classifier_and_a_tie_is_not_robust():
    x = np.zeros((8, 5, 5), np.uint8)
    x[:, 0, 0] = [0, 1, 2, 3, 100, 101, 102, 103]
    radii = ["linf:1/255", "linf:48/255", "l2:48/255"]
    requested = audited(x, np.arange(8) // 4, epsilon=radii, softness=0).summary["floor"]["requested"]
    found = [(entry["classifier"], entry["certified"]) for entry in requested]
    assert found[:2] == [("hull", 1), ("nearest neighbour", 0.75)] and found[2][0] == "hull"


@pytest.mark.parametrize("observer", ["weber", "masking", "weber:k=0.08,lattice=true"])
def test_the_depth_is_the_most_steps_whose_corners_all_lie_within_the_radius(observer):
    observer, image = Observer.parse(observer), np.array([0, 40, 40, 250]) / 255

    def farthest(steps):
        corners = itertools.product(*zip(*observer.bounds(image, steps), strict=True))
        return max(np.linalg.norm(corner - image) for corner in corners)

    for radius in (0.001, 0.1, 0.7):
        steps = steps_within(observer, image, radius)
        assert farthest(steps) < radius <= farthest(steps + 1)


def test_a_folder_keeps_its_proofs_and_answers_the_latest_radii(tmp_path, monkeypatch):
    x, y = blobs(400, 5)
    calls, prove = [], floor.prove
    monkeypatch.setattr(floor, "prove", lambda *given: calls.append(given[3:5]) or prove(*given))
    first = audited(x, y, out=tmp_path, epsilon="l2:0.2", floor_samples=50).summary["floor"]
    later = wr.audit(x, y, out=tmp_path, only="linf", epsilon=["linf:0.1", "l2:0.2"]).summary["floor"]
    assert later["requested"][1]["proved"] >= first["requested"][0]["proved"] > 0.7 and calls == [(50, None)]
    assert (first["set"], first["samples"]) == ("training", 50)
    held = audited(x, y, out=tmp_path, against=(x[:30] + 0.1, y[:30]), softness=2, epsilon="l2:1").summary["floor"]
    assert (held["set"], held["samples"], held["softness"]) == ("held-out", 30, 2)
    alone = wr.audit(x[:30] + 0.1, y[:30], only="linf", epsilon="l2:1").summary["ceiling"]["requested"][0]
    assert held["requested"][0]["at_most"] == alone["at_most"]
    assert audited(x, y, out=tmp_path, epsilon="l2:1").summary["floor"] == held and len(calls) == 2


def test_each_radius_gets_a_sentence_that_decides(digits):
    result = audited(*digits, epsilon=["l2:0.1", "l2:0.7", "l2:1.3"])
    assert all(words in repr(result) for words in ("0.1 is within reach", "0.7 is an open", "1.3 is out of reach"))
    assert all(words in said(result) for words in ("0.1 is within reach", "0.7 is an open", "1.3 is out of reach"))
    assert 0 == result.summary["floor"]["latent_depth"]["min"] < result.summary["floor"]["latent_depth"]["median"]


def test_a_model_is_held_against_the_floor_only_on_the_same_set(digits, tmp_path):
    torch = pytest.importorskip("torch")
    x, y = digits
    linear = torch.nn.Linear(64, 10)
    with torch.no_grad():
        weights = np.linalg.lstsq(x.reshape(len(x), -1), np.eye(10)[y], rcond=None)[0]
        linear.weight.copy_(torch.tensor(weights.T))
        linear.bias.zero_()

    def drawn(result, name):
        return [text.get_text().strip() for text in wr.figures(result)[name].axes[0].get_legend().get_texts()]

    result = wr.audit(x[:1500], y[:1500], only="floor,ceiling", epsilon="l2:0.5", quiet=True)
    wr.models.probe(result, {"net": torch.nn.Sequential(torch.nn.Flatten(), linear)}, epsilon="l2:0.5", draws=1)
    assert "our hull classifier is proved to keep" in who_beats(result_of(result), "net", 0)
    assert {"net, attacked", "proved: hull", "out of reach"} <= set(drawn(result, "ceiling-l2"))
    folder = result.save(tmp_path)
    held = wr.audit(x[:1500], y[:1500], only="floor", epsilon="l2:0.5", against=(x[1500:], y[1500:]), out=folder)
    assert not who_beats(result_of(held), "net", 0) and "net, attacked" not in drawn(held, "ceiling-l2-held-out")
    assert "proved: hull" not in drawn(held, "ceiling-l2")
