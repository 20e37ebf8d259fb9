"""What a fitted scikit-learn model is made of.

Only the library's own classes are recognised, since a subclass may do anything. They are told by name, and so are
untyped here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wiggleroom._core.types import Array

_SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}
_THRESHOLDERS = {"FixedThresholdClassifier", "TunedThresholdClassifierCV"}
_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
_AFFINE_STEPS = {
    *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("PCA", "IncrementalPCA", "TruncatedSVD", "FastICA", "LinearDiscriminantAnalysis"),
    *("GaussianRandomProjection", "SparseRandomProjection"),
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "RFE", "RFECV"),
}
_LINEAR_MODELS = {
    *("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis", "LinearSVC", "SGDClassifier"),
    *("RidgeClassifier", "RidgeClassifierCV", "Perceptron", "PassiveAggressiveClassifier"),
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
}


class Parts(NamedTuple):
    steps: list[Any]  # the transformers, in order
    final: Any
    thresholder: Any  # what cuts the final model's score, or None


def kind_of(model: object) -> str:
    """The name of its class, if that is scikit-learn's own."""
    return type(model).__name__ if type(model).__module__.startswith("sklearn.") else ""


def parts_of(model: Any) -> Parts:
    kind = kind_of(model)
    if kind == "Pipeline":
        *steps, last = (step for _, step in model.steps)
        inner = parts_of(last)
        return inner._replace(steps=[*steps, *inner.steps])
    if kind in _SEARCHES and hasattr(model, "best_estimator_"):
        return parts_of(model.best_estimator_)
    if kind == "FrozenEstimator":
        return parts_of(model.estimator)
    if kind in _THRESHOLDERS:
        return parts_of(getattr(model, "estimator_", model.estimator))._replace(thresholder=model)
    return Parts([], model, None)


def is_linear(parts: Parts) -> bool:
    final = parts.final
    is_linear_svm = kind_of(final) in ("SVC", "NuSVC") and final.kernel == "linear" and len(final.classes_) == 2
    return (is_linear_svm or kind_of(final) in _LINEAR_MODELS) and all(map(_is_affine, parts.steps))


def _is_affine(step: Any) -> bool:
    kind = kind_of(step)
    if step is None or isinstance(step, str):  # "passthrough" or "drop"
        return True
    if kind in ("Pipeline", "FeatureUnion"):
        return all(_is_affine(inner) for _, inner in (step.steps if kind == "Pipeline" else step.transformer_list))
    if kind == "ColumnTransformer":
        return all(_is_affine(inner) for _, inner, _ in step.transformers_)
    if kind == "FunctionTransformer":
        return step.func is None
    if kind == "SimpleImputer":  # It leaves finite values alone, unless one of them stands for a gap.
        return isinstance(step.missing_values, float) and bool(np.isnan(step.missing_values))
    return kind in _AFFINE_STEPS and not getattr(step, "clip", False)


def encoded_columns(steps: Sequence[Any], names: Sequence[str]) -> Iterator[tuple[str, Array]]:
    """The columns that reach an encoder of categories as they are, each with the categories that it knows."""
    first = next((step for step in steps if not isinstance(step, str) and kind_of(step) != "SimpleImputer"), None)
    kind = kind_of(first)
    if first is None:
        return
    if kind == "Pipeline":
        yield from encoded_columns([step for _, step in first.steps], names)
    elif kind in _ENCODERS and len(first.categories_) == len(names):
        yield from zip(names, first.categories_, strict=True)
    elif kind == "ColumnTransformer":
        for _, inner, _ in first.transformers_:
            if hasattr(inner, "feature_names_in_"):
                yield from encoded_columns([inner], list(inner.feature_names_in_))
