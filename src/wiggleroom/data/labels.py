"""Labels of any kind, and single cells, as text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "?", "-", "--", ".")  # in lower case
_MISSING_AMONG_WORDS = ("nan", "null", "#n/a")  # "NA" and "None" can be classes, but not among numbers.
_INTEGER = re.compile(r"-?\d+")
_INTEGER_WITH_ZEROS = re.compile(r"(-?\d+)[.,](?:0{1,2}|0{4,}(?:e\+00)?)")  # "1.000" may be a thousand.


def as_text(value: object) -> str:
    """One cell as text, with 1.0 as "1" and a missing value as ""."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        whole = _INTEGER_WITH_ZEROS.fullmatch(text)
        return whole[1] if whole else text
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_number(text: str) -> float | None:
    """The finite number that a label spells, with either decimal mark."""
    try:
        number = float(text.replace(",", ".").replace("_", " "))  # Python alone reads "1_0" as 10.
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_integer(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


class Untyped(NamedTuple):
    """Labels from a format such as CSV, which does not say whether a cell is text or a number."""

    cells: object


def label_texts(labels: object, class_names: Sequence[str] | None, reading: Reading) -> Array:
    """One text for each row; "" where the label is missing."""
    if isinstance(labels, Untyped):
        labels = labels.cells
    codes, distinct = pd.factorize(_one_column(labels))
    texts = [as_text(value) for value in distinct]
    texts = _tidied(texts) if class_names is None else _looked_up(texts, class_names)
    return np.asarray(np.array([*texts, ""], object)[codes])  # A missing value has the code -1.


def _looked_up(texts: list[str], class_names: Sequence[str]) -> list[str]:
    """The names of numbered classes. The number -1 stands for no label."""
    count = len(class_names)
    stray = [text for text in texts if text and not (is_integer(text) and -1 <= int(text) < count)]
    if stray:
        raise InputError(f"The labels {listing(stray)} are not among the {count} classes that the data names.")
    return ["" if text in ("", "-1") else class_names[int(text)] for text in texts]


def _tidied(texts: list[str]) -> list[str]:
    """Words for a missing label as "", and each number in one spelling."""
    present = [text for text in texts if text.lower() not in MISSING]
    if present and all(as_number(text) is not None for text in present):
        return [_tidied_number(text) for text in texts]
    return ["" if text.lower() in _MISSING_AMONG_WORDS else text for text in texts]


def _tidied_number(text: str) -> str:
    if text.lower() in MISSING:
        return ""
    if is_integer(text) or "," in text:
        return text
    return as_text(as_number(text))


def _one_column(labels: object) -> Array:
    array = _as_array(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or _holds_collections(array):
        return _from_one_hot(array)
    if array.dtype.kind in "iuf":
        return array.astype(array.dtype.newbyteorder("="))  # pandas reads no other byte order.
    return array


def _as_array(labels: object) -> Array:
    if isinstance(labels, pd.Series) and labels.dtype == object and len(labels) and np.ndim(labels.iloc[0]):
        labels = labels.tolist()
    try:
        return np.asarray(labels, object) if isinstance(labels, list | tuple) else np.asarray(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"The labels are not one value for each sample: {error}") from error


def _holds_collections(array: Array) -> bool:
    return array.dtype == object and any(isinstance(label, list | dict | np.ndarray) for label in array[:99])


def _from_one_hot(array: Array) -> Array:
    if array.ndim != 2 or not ((array == 0) | (array == 1)).all():
        raise InputError(
            f"The labels have the shape {array.shape} and are not one-hot. Give one class for each sample: "
            "multi-label and soft labels cannot be audited."
        )
    hot = array == 1
    counts = hot.sum(axis=1)
    if (counts > 1).any():
        raise InputError(
            f"The data is multi-label: rows {listing(np.flatnonzero(counts > 1), 5)} have several classes. "
            "Give one class for each sample."
        )
    return np.where(counts == 1, hot.argmax(axis=1), np.nan)
