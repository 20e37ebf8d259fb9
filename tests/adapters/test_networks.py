import hashlib

import numpy as np
import pytest

import wiggleroom as wr
from tests.adapters.graphs import onnx_file
from tests.adapters.loading import blobs, loaded, ready, samples
from wiggleroom.models.loading import loader
from wiggleroom.models.loading.affine import affine_form

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Converting a tensor"
)


class Around(torch.nn.Module):
    def __init__(self, forward, outputs=3):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(5, outputs)
        self.how = forward

    def forward(self, x):
        return self.how(self.layer, x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda layer, x: layer(x.detach()),
        lambda layer, x: layer(x).detach(),
        lambda layer, x: torch.no_grad()(layer)(x),
        lambda layer, x: layer(torch.from_numpy(x.numpy())),
        lambda layer, x: layer(x).numpy(),
    ],
)
def test_a_model_that_cuts_the_gradient_loads_without_one(forward):
    x, y = blobs(3)
    module = Around(forward)
    model = ready(module, loaded(x, y))
    assert not model.differentiable and model.has_scores and model.scores_decide
    np.testing.assert_allclose(model.scores(x), module.layer(torch.tensor(x).float()).detach(), atol=1e-5)


def test_a_model_that_changes_its_input_leaves_the_samples_alone():
    x, y = blobs(3)
    model = ready(Around(lambda layer, x: layer(x.mul_(2))), loaded(x, y))
    inputs = model.tensor(x).requires_grad_()
    model.logits(inputs)
    assert model.differentiable and torch.equal(inputs, model.tensor(x))


@pytest.mark.parametrize(("sharpness", "threshold"), [(1, None), (1, 0.3), (1e6, None)])
def test_a_sigmoid_is_cut_alike_with_and_without_gradients(sharpness, threshold):
    x, y = blobs()
    module = Around(lambda layer, x: torch.sigmoid(sharpness * layer(x))[:, 0], 1)
    model = ready(module, loaded(x, y), threshold=threshold)
    expected = module(torch.tensor(x).float()) > (threshold or 0.5)
    assert model.differentiable and model.output_kind == "probability" and 0 < expected.sum() < len(x)
    np.testing.assert_array_equal(model.predict(x).columns, expected)
    np.testing.assert_array_equal(model.logits(model.tensor(x)).argmax(1), expected)


def test_a_model_that_squeezes_its_output_answers_a_lone_sample():
    x, y = blobs()
    model = ready(Around(lambda layer, x: layer(x).squeeze(), 1), loaded(x, y), outputs="logits")
    np.testing.assert_allclose(model.scores(x[:1]), model.scores(x)[:1], atol=1e-6)
    assert model.logits(model.tensor(x[:1])).shape == (1, 2)


def test_gradients_are_in_the_units_of_the_audit():
    x, y = blobs(3)
    data = loaded(x, y, standardize=True)
    module = Around(lambda layer, x: layer(x))
    model = ready(module, data, model_input="raw", normalize="1:2")
    inputs = model.tensor(samples(data)).requires_grad_()
    (gradient,) = torch.autograd.grad(model.logits(inputs)[0, 1], inputs)
    np.testing.assert_allclose(gradient[0], module.layer.weight[1].detach().numpy() * x.std(axis=0) / 2, rtol=1e-5)
    np.testing.assert_allclose(model.scores(samples(data)), module(torch.tensor(x - 1).float() / 2).detach(), atol=1e-5)


def test_batch_norm_in_training_mode_is_noticed():
    x, y = blobs(3)
    data = loaded(x, y)
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 3))
    example = torch.tensor(x[:16]).float()
    assert ready(module, data).notes == []
    traced = torch.jit.trace(module, example, check_trace=False)
    exported = torch.export.export(module, (example,))
    for model in (traced, exported, lambda batch: traced(torch.tensor(batch).float()).argmax(1)):
        with pytest.raises(wr.InputError, match=r"depends on the rest of the batch.*eval\(\)"):
            ready(model, data)


def test_batches_fit_the_bounds_of_an_export(tmp_path):
    x, y = blobs(3)
    module = Around(lambda layer, x: layer(x))
    bounds = ({0: torch.export.Dim("batch", min=4, max=64)},)
    torch.export.save(torch.export.export(module, (torch.zeros(8, 5),), dynamic_shapes=bounds), tmp_path / "m.pt2")
    data = loaded(x, y)
    model = ready(tmp_path / "m.pt2", data)
    for count in (1, 3, 64, 66, 200):
        expected = module(torch.tensor(x[:count]).float()).detach()
        np.testing.assert_allclose(model.scores(x[:count]), expected, atol=1e-5)
        np.testing.assert_allclose(model.logits(model.tensor(x[:count])).detach(), expected, atol=1e-5)
    assert model.differentiable and affine_form(model, data.features) is not None


def test_outputs_leave_their_device_before_they_become_float64():
    class OnDevice(torch.Tensor):
        """Like a tensor on MPS."""

        def double(self):
            raise TypeError("The device has no float64.")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    x, y = blobs(3)
    assert ready(Around(lambda layer, x: layer(x).as_subclass(OnDevice)), loaded(x, y)).scores(x).dtype == np.float64


def test_the_hash_of_an_onnx_model_covers_its_external_weights(tmp_path):
    apart = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    nodes = [("MatMul", "x w", "y")]
    a, b, c = (
        onnx_file(tmp_path / name / "m.onnx", nodes, {"w": np.full((5, 3), value)}, [5], **apart)
        for name, value in zip("abc", (1, 2, 1), strict=True)
    )
    assert a.read_bytes() == b.read_bytes()
    assert loader.load(c).sha256 == loader.load(a).sha256 != loader.load(b).sha256
    whole = onnx_file(tmp_path / "m.onnx", nodes, {"w": np.ones((5, 3))}, [5])
    assert loader.load(whole).sha256 == hashlib.sha256(whole.read_bytes()).hexdigest()


@pytest.mark.parametrize(("divisor", "options"), [(None, {}), (None, {"standardize": True}), (255, {})])
def test_an_onnx_model_of_bytes_gets_rounded_pixels(divisor, options, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (20, 6, 5), np.uint8)
    data = loaded(images / divisor if divisor else images, np.arange(20) % 2, **options)
    nodes = [("Cast", "x", "f", {"to": 1}), ("Flatten", "f", "flat"), ("MatMul", "flat w", "y")]
    model = ready(onnx_file(tmp_path / "m.onnx", nodes, {"w": np.eye(30, 2)}, [6, 5], np.uint8), data)
    np.testing.assert_array_equal(model.scores(samples(data) - 0.001), images[:, 0, :2])
    assert (model.scores(samples(data) + 9) == 255).all() and affine_form(model, data.features) is None


def test_the_label_output_of_an_onnx_model_decides(tmp_path):
    x, y = blobs(3)
    nodes = [("MatMul", "x w", "y"), ("Add", "y b", "z"), ("ArgMax", "z", "label", {"axis": 1, "keepdims": 0})]
    path = onnx_file(tmp_path / "m.onnx", nodes, {"w": np.eye(5, 3), "b": [2, 0, 0]}, [5], outputs=("label", "y"))
    model = ready(path, loaded(x, y))
    np.testing.assert_array_equal(model.predict(x).columns, (x[:, :3] + [2, 0, 0]).argmax(axis=1))
    assert model.has_scores and not model.scores_decide
