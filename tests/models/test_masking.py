import numpy as np
import pytest

import wiggleroom as wr
from wiggleroom.models import probe

torch = pytest.importorskip("torch")


class Disguised(torch.nn.Module):
    def __init__(self, network, before=lambda x: x, after=lambda scores: scores):
        super().__init__()
        self.network = network
        self.before = before
        self.after = after

    def forward(self, x):
        return self.after(self.network(self.before(x)))


DISGUISES = {
    "rounded": {"before": lambda x: (x * 255).round() / 255},
    "bytes": {"before": lambda x: (x * 255 + 0.5).byte().float() / 255},
    "saturated": {"after": lambda scores: torch.softmax(100 * scores, 1)},
    "one-hot": {"after": lambda scores: torch.nn.functional.one_hot(scores.argmax(1), 10).float()},
    "detached": {"before": lambda x: x.detach()},
    "numpy": {"before": lambda x: torch.from_numpy(x.detach().numpy())},
    "rippled": {"before": lambda x: x + 1e-4 * torch.sin(1e6 * x)},
    "reversed": {"before": lambda x: 2 * x.detach() - x},
}


def trained(x, y, outputs):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(64, 24), torch.nn.ReLU(), torch.nn.Linear(24, outputs))
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(80):
        optimizer.zero_grad()
        scores = network(torch.tensor(x).float())
        scores = scores if outputs > 1 else torch.cat([0 * scores, scores], 1)
        torch.nn.functional.cross_entropy(scores, torch.tensor(y)).backward()
        optimizer.step()
    return network


@pytest.fixture(scope="module")
def rows(digits):
    return digits[0][:400].reshape(400, -1).astype(float) / 2 + 0.25, digits[1][:400]


@pytest.fixture(scope="module")
def network(rows):
    return trained(*rows, 10)


def attacks(rows, models, **options):
    result = probe(wr.audit(*rows, only="linf", quiet=True), models, samples=50, quiet=True, **options)
    return {name: model["attacks"] for name, model in result.summary["probe"]["models"].items()}


@pytest.fixture(scope="module")
def bare(rows, network):
    return attacks(rows, {"bare": network}, epsilon=["linf:10/255", "l2:0.25"])["bare"]


def test_an_honest_network_is_not_called_masked_at_any_scale(rows, network, bare):
    scaled = {
        "huge": Disguised(network, after=lambda scores: 1e6 * scores + 5),
        "tiny": Disguised(network, after=lambda scores: 1e-6 * scores),
    }
    for found in attacks(rows, scaled, epsilon=["linf:10/255", "l2:0.25"]).values():
        for attack, expected in zip(found, bare, strict=True):
            assert 0.2 < attack["accuracy"] == expected["accuracy"] < 0.9
            assert not (attack["masked"] or expected["masked"])
            assert attack["interval"][0] < attack["accuracy"] < attack["interval"][1]
            assert attack["steps"] == 100


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_disguise_is_noticed_and_gains_nothing(disguise, rows, network, bare):
    model = Disguised(network, **DISGUISES[disguise])
    found = attacks(rows, {"m": model}, epsilon=["linf:10/255", "l2:0.25", "linf:1"])["m"]
    assert all(attack["masked"] and attack["masking"] for attack in found)
    assert [attack["accuracy"] for attack in found] == pytest.approx([*(one["accuracy"] for one in bare), 0], abs=0.021)


def test_a_binary_network_that_ends_in_a_sigmoid_fares_as_its_logits(rows):
    x, y = rows[0], rows[1] % 2
    logit = Disguised(trained(x, y, 1), after=lambda scores: 20 * scores)
    found = attacks(
        (x, y), {"logit": logit, "sigmoid": Disguised(logit, after=torch.sigmoid)}, epsilon=["linf:1", "linf:0.04"]
    )
    assert [attack["accuracy"] for attack in found["sigmoid"]] == [attack["accuracy"] for attack in found["logit"]]
    assert found["logit"][0]["accuracy"] == 0 < found["logit"][1]["accuracy"]


def test_a_masked_model_passes_no_gate_on_gradients_alone(rows, network):
    models = {"m.1": Disguised(network, **DISGUISES["rounded"])}
    gate = "probe.models.m.1.attacks.0.accuracy>=0.5"
    with pytest.raises(wr.RequirementError, match=r"accuracy is 0\.0"):
        attacks(rows, models, epsilon="linf:1", attack="standard", require=gate)
    with pytest.raises(wr.InputError, match="no --attack quick"):
        attacks(rows, models, epsilon="linf:1", attack="quick", require=gate)


def test_every_fall_is_counted_once_and_the_network_is_left_alone(rows, network):
    result = wr.audit(*rows, only="linf", quiet=True)
    probe(result, {"m": Disguised(network, **DISGUISES["detached"])}, samples=50, epsilon="l2:0.25", quiet=True)
    table = result.probes["m"]
    fell = table["correct"] & ~table["robust_0"]
    assert (table["broken_by_0"].notna() == fell).all()
    assert sum(result.summary["probe"]["models"]["m"]["attacks"][0]["broken_by"].values()) == np.sum(fell) > 0
    assert not torch.ones(1, requires_grad=True).detach().requires_grad
