"""The cleaned data as a DataFrame or as arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.cleaning.edit import Edit, relabelled_array
from wiggleroom.cleaning.frames import cleaned_frame
from wiggleroom.cleaning.original import Original
from wiggleroom.data.inputs import Photos, TableRows, Texts
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import is_integer


class Cleaned(NamedTuple):
    x: pd.DataFrame | Array  # a table with all its columns, the labels among them, or else the samples
    y: Array
    rows: Array  # where each stood in the input


def cleaned_data(original: Original, edit: Edit, *, typed: bool = True) -> Cleaned:
    rows = np.flatnonzero(edit.kept)
    table = cleaned_frame(original, edit, typed=typed)
    if table is not None:
        return Cleaned(table.frame, _labels(original, edit) if table.labels is None else table.labels, rows)
    if original.raw is not None and isinstance(original.raw.samples, np.ndarray):
        return Cleaned(np.asarray(original.raw.samples[rows]), _labels(original, edit), rows)
    data = original.data
    in_use = np.isin(rows, data.rows)  # Of a skipped row nothing was measured.
    rows = rows[in_use]
    labels = _labels(original, edit)[in_use]
    if isinstance(data.inputs, TableRows):
        return Cleaned(_with_labels(data.inputs.frame.iloc[rows], labels, original), labels, rows)
    return Cleaned(_samples(data, rows), labels, rows)


def _labels(original: Original, edit: Edit) -> Array:
    """As they came, or else as the plainest type that holds them."""
    raw = original.raw
    if raw is not None and isinstance(raw.labels, np.ndarray) and raw.labels.dtype != object and not raw.class_names:
        return relabelled_array(raw.labels, edit)
    labels = edit.new_labels[edit.kept]
    classes = set(labels)
    if classes <= {"True", "False"}:
        return np.asarray(labels == "True")
    are_numbers = all(is_integer(name) and str(int(name)) == name and len(name) < 19 for name in classes)
    return labels.astype(np.int64 if are_numbers else str)


def _with_labels(features: pd.DataFrame, labels: Array, original: Original) -> pd.DataFrame:
    ids = original.data.table["id"].iloc[features.index]
    if ids.tolist() != list(map(str, features.index)):
        features = features.set_axis(pd.Index(ids))
    name = original.reading.label_column or "label"
    while name in features:
        name += "_"
    return features.assign(**{name: labels})


def _samples(data: LabelledData, rows: Array) -> Array:
    inputs = data.inputs
    if isinstance(inputs, Texts):
        return np.array(inputs.texts, object)[rows]
    if isinstance(inputs, Photos) and data.embedded is not None:
        return np.fromiter((inputs.sources[row] for row in rows.tolist()), object, len(rows))
    features = data.features
    values = features.values[data.positions(rows)].reshape(len(rows), *features.shape)
    if data.transform.channels_first:
        values = np.moveaxis(values.reshape(*values.shape[:3], -1), 3, 1)
    return np.asarray(values)
