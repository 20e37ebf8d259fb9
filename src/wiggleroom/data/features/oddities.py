"""Notes on data that is taken as it stands but may not be meant so."""

from __future__ import annotations

import math

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.features.shared import column_listing
from wiggleroom.data.labelled import Features, is_image_shape

_VALUES_LOOKED_AT = 2_000_000


def oddities(features: Features, feature_names: list[str]) -> list[str]:
    step = max(1, features.values.size // _VALUES_LOOKED_AT)
    some = features.values[::step].astype(np.float64)
    low = some.min() / features.scale
    high = some.max() / features.scale
    if is_image_shape(features.shape):
        return _out_of_range(low, high)
    return _flattened_pixels(some, low, high) or _dominant_column(some, feature_names)


def _out_of_range(low: float, high: float) -> list[str]:
    if low >= 0 and high <= 1:
        return []
    advice = " If they are 8-bit levels, add --scale 255." if low >= 0 and high <= 255 else ""
    return [f"The images run from {low:g} to {high:g}, not within [0, 1], so they get no perceptual part.{advice}"]


def _flattened_pixels(some: Array, low: float, high: float) -> list[str]:
    count = some.shape[1]
    are_levels = bool((some == np.rint(some)).all()) and 1 < some.max() <= 255
    for channels, suffix in ((1, ""), (3, "x3")):
        side = math.isqrt(count // channels)
        is_square = side >= 8 and side * side * channels == count
        are_fractions = high <= 1 and side >= 16
        if is_square and low >= 0 and (are_levels or are_fractions):
            advice = f"--shape {side}x{side}{suffix}" + (" --scale 255" if high > 1 else "")
            return [f"The rows look like flattened pixels. To read them as images, add {advice}."]
    return []


def _dominant_column(some: Array, feature_names: list[str]) -> list[str]:
    with np.errstate(all="ignore"):
        variances = some.var(axis=0)
        share = variances.max() / variances.sum()
    if len(variances) > 1 and share > 0.9:
        column = column_listing(variances.argmax(keepdims=True), feature_names)
        return [f"Column {column} has {share:.0%} of the variance and dominates the distances. Consider --standardize."]
    return []
