import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import wiggleroom as wr
from tests.adapters.loading import answers, blobs, loaded, loans, ready, samples

NUMBERS = ["age", "income"]
CATEGORIES = ["city", "grade"]


def pipeline(frame, *first):
    encoder = make_pipeline(*first, OneHotEncoder())
    columns = make_column_transformer((encoder, CATEGORIES), (StandardScaler(), NUMBERS))
    return make_pipeline(columns, LogisticRegression(C=20)).fit(frame.drop(columns="label"), frame["label"])


def test_a_pipeline_on_named_and_categorical_columns_goes_from_file_to_gate(command, tmp_path):
    frame = loans()
    frame.to_csv(tmp_path / "loans.csv", index=False)
    fitted = pipeline(frame[frame.columns[::-1]])
    joblib.dump(fitted, tmp_path / "m.joblib")
    reading = ["--categorical", "city,grade", "--standardize"]
    assert command("audit", "loans.csv", *reading, "--only", "linf", "--out", "r", "--no-report")[0] == 0

    arguments = ["probe", "r", "--model", "m=m.joblib", "--no-report", "--require"]
    status, out, notes = command(*arguments, "probe.models.m.accuracy>=0.95", "--json")
    found = json.loads(out)["probe"]["models"]["m"]
    assert status == 0 and found["accuracy"] == fitted.score(frame, frame["label"])
    assert found["preprocessing"]["model_input"] == "raw"
    assert "runs code" in notes and "Its columns are matched by name." in found["preprocessing"]["notes"]
    attack = ["--epsilon", "linf:3", "--samples", 30]
    status, _, message = command(*arguments, "probe.models.m.attacks.0.accuracy>=0.5", *attack)
    assert status == 1 and "attacks.0.accuracy is 0.0" in message
    assert "--model-input names n" in command("probe", "r", "--model", "m=m.joblib", "--model-input", "n=raw")[2]


@pytest.mark.parametrize("standardize", [False, True])
def test_changed_rows_are_decoded_by_the_largest_member(standardize):
    frame = loans()
    data = loaded(frame, categorical=CATEGORIES, standardize=standardize)
    fitted = pipeline(frame)
    x = samples(data) + np.random.default_rng(1).normal(0, 0.8, data.features.values.shape)
    raw = x * data.transform.std + data.transform.mean if standardize else x
    changed = pd.DataFrame(
        {
            "age": raw[:, 0],
            "city": np.array(["Bern", "Oslo", "Riga"])[raw[:, 1:4].argmax(axis=1)],
            "income": raw[:, 4],
            "grade": np.array([10, 2, 30])[raw[:, 5:].argmax(axis=1)],
        }
    )
    model = ready(fitted, data)
    np.testing.assert_array_equal(answers(model, x), fitted.predict(changed))
    np.testing.assert_allclose(np.exp(model.scores(x)), fitted.predict_proba(changed), atol=1e-6)


def test_a_number_that_the_model_encodes_becomes_the_nearest_category():
    frame = loans()
    data = loaded(frame, categorical="city", standardize=True)
    fitted = pipeline(frame)
    model = ready(fitted, data)
    nudged = samples(data) + np.array([0, 0, 0, 0, 0, 0.1])
    np.testing.assert_array_equal(answers(model, nudged), fitted.predict(frame))
    assert any("grade as categories" in note for note in model.notes)


def test_a_missing_category_stays_missing():
    frame = loans()
    frame["city"] = frame["city"].where(frame["city"] != "Oslo").astype(object)
    fitted = pipeline(frame, SimpleImputer(strategy="constant", fill_value="unknown"))
    data = loaded(frame, categorical=CATEGORIES, missing="median", standardize=True)
    np.testing.assert_array_equal(answers(ready(fitted, data), samples(data)), fitted.predict(frame))


@pytest.mark.parametrize(
    ("estimator", "prepared"),
    [
        (DecisionTreeClassifier(max_depth=4), lambda frame: frame[["income", "age"]]),
        (DecisionTreeClassifier(max_depth=4), lambda frame: pd.get_dummies(frame, columns=CATEGORIES, drop_first=True)),
        (HistGradientBoostingClassifier(max_iter=3), lambda frame: frame.astype({"city": "category"})),
    ],
)
def test_columns_are_matched_by_name(estimator, prepared):
    frame = loans()
    table = prepared(frame.drop(columns="label"))
    data = loaded(frame, categorical=CATEGORIES)
    expected = estimator.fit(table, frame["label"]).predict(table)
    np.testing.assert_array_equal(answers(ready(estimator, data), samples(data)), expected)


def test_a_column_that_the_audit_lacks_matters_only_if_the_model_uses_it():
    frame = loans()
    fitted = pipeline(frame.assign(note="x"))
    ready(fitted, loaded(frame, categorical=CATEGORIES))
    with pytest.raises(wr.InputError, match=r"fitted on the columns income.*--ignore-columns"):
        ready(fitted, loaded(frame, categorical=CATEGORIES, ignore_columns="income"))


def test_a_function_gets_the_table_as_it_came():
    frame = loans()
    data = loaded(frame, categorical=CATEGORIES, standardize=True)

    def rule(table):
        return np.where((table["age"] >= 49) | (table["city"] == "Oslo") | (table["grade"] == 2), "yes", "no")

    np.testing.assert_array_equal(answers(ready(rule, data, model_input="raw"), samples(data)), rule(frame))


def test_a_model_of_raw_features_is_noticed_in_a_standardized_audit():
    x, y = blobs(3)
    x = x * [1, 30, 0.2, 5, 1] + 10
    data = loaded(x, y, standardize=True)
    fitted = DecisionTreeClassifier(max_depth=3).fit(x, y)
    with pytest.raises(wr.InputError, match="--model-input raw"):
        ready(fitted, data)
    np.testing.assert_array_equal(
        ready(fitted, data, model_input="raw").predict(samples(data)).columns, fitted.predict(x)
    )
    ready(fitted, data, model_input="audited")
    ready(DecisionTreeClassifier(max_depth=1).fit(samples(data), y), data)


@pytest.mark.parametrize(("stored", "options"), [(np.uint8, {}), (np.uint8, {"standardize": True}), (float, {})])
def test_raw_images_have_the_values_that_they_came_with(stored, options):
    levels = np.random.default_rng(0).integers(0, 256, (20, 6, 5))
    images = (levels if stored is np.uint8 else levels / 255).astype(stored)
    data = loaded(images, np.arange(20) % 2, **options)
    model = ready(lambda batch: batch[:, 0, :2] - 1.0, data, model_input="raw")
    np.testing.assert_array_equal(model.scores(samples(data)), images[:, 0, :2] - 1.0)


def test_raw_input_is_refused_where_it_is_lost():
    x, y = blobs()
    with pytest.raises(wr.InputError, match="Audit without --unit-norm"):
        ready(lambda batch: batch[:, :2], loaded(x, y, unit_norm=True), model_input="raw")
    texts = loaded(
        ["a", "bb", "ccc", "dddd"], [0, 0, 1, 1], embed=lambda batch: np.array([[len(t), 1.0] for t in batch])
    )
    with pytest.raises(wr.InputError, match="Audit without --embed"):
        ready(lambda batch: batch, texts, model_input="raw")


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (FixedThresholdClassifier(LogisticRegression(C=0.002), threshold=0.7), 2),
        (FixedThresholdClassifier(LogisticRegression(C=0.002), threshold=0.7, pos_label=0), 2),
        (FixedThresholdClassifier(SVC(), threshold=0.9), 2),
        (SVC(decision_function_shape="ovo"), 3),
        (make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")), 5),
    ],
)
def test_predict_decides_and_the_scores_follow_it(estimator, classes):
    x, y = blobs(classes)
    expected = estimator.fit(x, y).predict(x)
    before = pickle.dumps(estimator)
    model = ready(estimator, loaded(x, y))
    np.testing.assert_array_equal(model.predict(x).columns, expected)
    np.testing.assert_array_equal(model.scores(x).argmax(axis=1), expected)
    assert model.has_scores and not model.scores_decide and pickle.dumps(estimator) == before


def test_outputs_and_threshold_choose_how_an_estimator_is_read():
    x, y = blobs()
    data = loaded(x, np.array(["a", "b"])[y])
    fitted = LogisticRegression(C=0.002).fit(x, y + 1)
    for options, second in [
        ({"outputs": "labels"}, fitted.predict(x) == 2),
        ({"threshold": 0.7}, fitted.predict_proba(x)[:, 1] > 0.7),
        ({"threshold": "0.7", "outputs": "logits"}, fitted.decision_function(x) > 0.7),
    ]:
        model = ready(fitted, data, classes="a,b", **options)
        np.testing.assert_array_equal(model.predict(x).columns, second)
        assert model.has_scores == model.scores_decide == ("threshold" in options)


@pytest.mark.parametrize(("low", "high", "cut"), [(0, 1, 0.5), (0, 100, 50), (1, 2, 1.5)])
def test_the_cut_of_a_regression_is_asked_for(low, high, cut):
    x, y = blobs()
    data = loaded(x, y)
    fitted = LinearRegression().fit(x, np.where(y, high, low))
    with pytest.raises(wr.InputError, match=f"--threshold {cut} or"):
        ready(fitted, data)
    np.testing.assert_array_equal(ready(fitted, data, threshold=cut).predict(x).columns, fitted.predict(x) > cut)


def test_logits_and_percentages_need_no_option():
    x, y = blobs(3)
    fitted = LogisticRegression(C=0.01).fit(x, y)
    model = ready(lambda batch: 100 * fitted.predict_proba(batch), loaded(x, y))
    np.testing.assert_allclose(model.predict(x).confidence, fitted.predict_proba(x).max(axis=1))
    binary = LogisticRegression(C=0.01).fit(x, y == 1)
    assert ready(binary.decision_function, loaded(x, y == 1)).output_kind == "logit"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": "odds"}, "--outputs is one of"),
        ({"outputs": "labels"}, "3 values for each sample"),
        ({"outputs": "probabilities"}, "gives values from -"),
        ({"threshold": "half"}, "--threshold takes a number"),
        ({"threshold": 0.5}, "gives 3 logits"),
        ({"model_input": "scaled"}, "audited or raw"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(wr.InputError, match=cause):
        ready(lambda batch: batch[:, :3], loaded(*blobs(3)), **options)


def test_odd_answers_of_a_function():
    x, y = blobs()
    data = loaded(x, y)
    np.testing.assert_array_equal(ready(lambda batch: batch[:, 0] > 0, data).predict(x).columns, x[:, 0] > 0)
    for function, cause in [
        (lambda batch: None, "gives a NoneType"),
        (lambda batch: batch.astype(str), "not numbers"),
        (lambda batch: np.where(batch[:, 0] > 0, 90, 10), "answers 10, 90.*--threshold"),
    ]:
        with pytest.raises(wr.InputError, match=cause):
            ready(function, data)
    picky = ready(lambda batch: batch[:, :2] if batch.max() < 99 else 1 / 0, data)
    with pytest.raises(wr.InputError, match="or on changed ones: division by zero"):
        picky.scores(x + 99)


def test_pickles_that_cannot_be_used_say_why(tmp_path):
    data = loaded(*blobs())
    for content, cause in [
        (pickle.dumps(make_pipeline(StandardScaler(), SVC())), "SVC is not fitted"),
        (pickle.dumps({"model": 1}), "dict is not a model"),
        (b"c__main__\nMyScaler\n.", "needs code that is not here.*factory"),
        (b"", "is damaged"),
    ]:
        (tmp_path / "m.pkl").write_bytes(content)
        with pytest.raises(wr.InputError, match=cause):
            ready(tmp_path / "m.pkl", data)
