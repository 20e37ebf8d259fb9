import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

from tests.adapters.graphs import onnx_file
from tests.adapters.loading import blobs, loaded, loans, ready, samples
from wiggleroom.models.loading.affine import affine_form

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def assert_exact(model, data):
    """On a fine path between samples of two labels, so that a boundary that is a little off shows."""
    form = affine_form(model, data.features)
    x = samples(data)
    labels = model.predict(x).columns
    start, end = x[0], x[labels != labels[0]][0]
    points = np.concatenate([x, np.linspace(start, end, 1500)])
    np.testing.assert_array_equal(form.scores(points).argmax(axis=1), model.predict(points).columns)


@pytest.mark.parametrize(
    ("estimator", "classes", "options"),
    [
        (LogisticRegression(), 4, {}),
        (LogisticRegression(), 4, {"outputs": "labels"}),
        (LogisticRegression(), 2, {"threshold": 0.9}),
        (LinearSVC(), 2, {"threshold": -0.4}),
        (SVC(kernel="linear"), 2, {}),
        (LinearRegression(), 2, {"threshold": 0.5}),
        (make_pipeline(MinMaxScaler(), PCA(3), RidgeClassifier()), 3, {}),
        (make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()), 3, {}),
        (GridSearchCV(make_pipeline(StandardScaler(), LinearSVC()), {"linearsvc__C": [1]}, cv=2), 3, {}),
        (FixedThresholdClassifier(make_pipeline(StandardScaler(), LogisticRegression()), threshold=0.8), 2, {}),
        (FixedThresholdClassifier(LinearSVC(), threshold=0.3, pos_label=0), 2, {}),
        (TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=8), 2, {}),
    ],
)
def test_linear_estimators_of_raw_features(estimator, classes, options):
    x, y = blobs(classes)
    data = loaded(x, y, standardize=True)
    assert_exact(ready(estimator.fit(x, y), data, model_input="raw", **options), data)


def test_named_columns_in_another_order():
    frame = loans().drop(columns="city")
    columns = make_column_transformer((StandardScaler(), ["income"]), remainder="passthrough")
    fitted = make_pipeline(columns, RidgeClassifier()).fit(frame[["grade", "income", "age"]], frame["label"])
    data = loaded(frame)
    assert_exact(ready(fitted, data), data)


def test_images_with_their_channels_first():
    x, y = blobs(3, features=75)
    data = loaded(x.reshape(-1, 3, 5, 5), y)
    assert_exact(ready(RidgeClassifier().fit(x, y), data, normalize="0,1,0.5:1,2,3"), data)


class Capped(LogisticRegression):
    def predict(self, x):
        return super().predict(x) * (x[:, 0] < 1000)


@pytest.mark.parametrize(
    "estimator", [Capped(), SVC(kernel="linear"), make_pipeline(MinMaxScaler((-9, 9), clip=True), LinearSVC())]
)
def test_estimators_that_only_look_linear(estimator):
    x, y = blobs(3)
    data = loaded(x, y)
    assert affine_form(ready(estimator.fit(x, y), data), data.features) is None


def network(forward, outputs):
    torch = pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            nn = torch.nn
            self.layers = nn.Sequential(
                nn.Conv2d(1, 2, 2),
                nn.BatchNorm2d(2),
                nn.AvgPool2d(2),
                nn.Dropout(),
                nn.Flatten(),
                nn.Linear(8, outputs),
            )

        def forward(self, x):
            return forward(self.layers, x)

    return Network().eval()


def images(classes):
    x, y = blobs(classes, features=25)
    return loaded(x.reshape(-1, 5, 5), y)


@pytest.mark.parametrize(
    ("forward", "outputs", "threshold"),
    [
        (lambda layers, x: layers((x - 0.5) / 2) * 3, 3, None),
        (lambda layers, x: layers(x).softmax(1), 3, None),
        (lambda layers, x: layers(x).log_softmax(-1), 3, None),
        (lambda layers, x: layers(x).softmax(1), 2, 0.55),
        (lambda layers, x: layers(x).sigmoid().squeeze(1), 1, None),
        (lambda layers, x: layers(x).sigmoid(), 1, 0.45),
    ],
)
def test_linear_networks(forward, outputs, threshold):
    data = images(max(2, outputs))
    assert_exact(ready(network(forward, outputs), data, threshold=threshold, normalize="0.2:0.5"), data)


def test_torchscript_is_seen_through():
    torch = pytest.importorskip("torch")
    data = images(3)
    assert_exact(ready(torch.jit.script(network(None, 3).layers), data), data)


@pytest.mark.parametrize(
    "forward",
    [
        lambda layers, x: layers(x.clamp(-1e3, 1e3)),
        lambda layers, x: layers(x + 1e-12 * x * x),
        lambda layers, x: layers(x if x.sum() < 1e9 else -x),
        lambda layers, x: layers(x if max(x.flatten().tolist()) < 1e9 else -x),
        lambda layers, x: layers(x.half().float()),
        lambda layers, x: layers(x).sigmoid(),
        lambda layers, x: layers(x).softmax(1).flip(1),
    ],
)
def test_networks_that_only_look_linear(forward):
    data = images(3)
    assert affine_form(ready(network(forward, 3), data), data.features) is None


@pytest.mark.parametrize(
    ("last", "outputs", "is_affine"),
    [
        (("Identity", "z", "y"), 3, True),
        (("Softmax", "z", "y"), 3, True),
        (("Sigmoid", "z", "y"), 1, True),
        (("Max", "z far", "y"), 3, False),
        (("Mul", "z z", "y"), 3, False),
    ],
)
def test_onnx_graphs(last, outputs, is_affine, tmp_path):
    data = images(max(2, outputs))
    random = np.random.default_rng(0)
    constants = {"w": random.normal(0, 0.3, (25, outputs)), "b": random.normal(size=outputs), "far": -1e9, "two": 2}
    nodes = [("Div", "x two", "half"), ("Flatten", "half", "flat"), ("Gemm", "flat w b", "z"), last]
    apart = {"save_as_external_data": True, "size_threshold": 50}
    model = ready(onnx_file(tmp_path / "m.onnx", nodes, constants, [1, 5, 5], **apart), data)
    if is_affine:
        assert_exact(model, data)
    else:
        assert affine_form(model, data.features) is None
