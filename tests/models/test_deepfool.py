import numpy as np
import pytest

import wiggleroom as wr
from wiggleroom.models import deepfool

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("outputs", [1, 2, 10, 40])
@pytest.mark.parametrize("overshoot", [0, 0.02])
@pytest.mark.parametrize("probabilities", [False, True])
def test_linear_models_match_the_closed_form(outputs, overshoot, probabilities):
    torch.manual_seed(outputs)
    linear, x = torch.nn.Linear(12, outputs).double(), torch.randn(50, 12, dtype=torch.float64)
    linear.weight.data *= torch.rand(outputs, 1) * 3 + 0.1
    weights, scores = linear.weight.detach().numpy(), linear(x).detach().numpy()
    if outputs == 1:
        weights, scores = np.vstack([0 * weights, weights]), np.hstack([0 * scores, scores])
    expected = [
        min((row[top] - row[k]) / np.linalg.norm(weights[top] - weights[k]) for k in range(len(row)) if k != top)
        for row, top in zip(scores, scores.argmax(axis=1), strict=True)
    ]
    squash = torch.nn.Sigmoid() if outputs == 1 else torch.nn.Softmax(1)
    with torch.no_grad():
        found = deepfool(
            torch.nn.Sequential(linear, squash) if probabilities else linear,
            x,
            bounds=None,
            overshoot=overshoot,
            batch_size=16,
        )
    assert found.found.all()
    np.testing.assert_allclose(found.distance, (1 + overshoot) * np.array(expected), rtol=1e-6)


def test_successes_are_real_and_the_module_is_left_as_it_was():
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(9, 30), torch.nn.BatchNorm1d(30), torch.nn.Tanh(), torch.nn.Dropout(), torch.nn.Linear(30, 4)
    )
    network[1].eval()
    x = np.random.default_rng(0).random((60, 9), np.float32).round(1)
    found = deepfool(network, x)
    assert [part.training for part in network] == [True, False, True, True, True]
    assert all(parameter.grad is None and parameter.requires_grad for parameter in network.parameters())
    before, after = (network.eval()(torch.tensor(points)).argmax(1).numpy() for points in (x, found.points))
    np.testing.assert_array_equal(before != after, found.found)
    assert found.found.mean() > 0.9 and 0 <= found.points.min() <= found.points.max() <= 1


def test_failures_are_marked():
    constant = torch.nn.Linear(3, 2)
    constant.bias.data = torch.tensor([99.0, 0])
    found = deepfool(constant, torch.rand(4, 3))
    assert not found.found.any() and found.distance.isinf().all()
    with pytest.raises(wr.InputError, match="outside bounds"):
        deepfool(constant, torch.rand(4, 3) + 1)
