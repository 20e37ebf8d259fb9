"""Labels of any kind, as text and class numbers."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.numbers import MISSING

_INTEGER = re.compile(r"-?\d+")
_MOST_FRACTIONAL_CLASSES = 12


def as_text(value: Any) -> str:
    """One cell as text, with 1.0 as "1" and a missing value as ""."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,](?:0{1,2}|0{4,}(?:e\+00)?)", text)) else text
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def label_texts(labels: Any, names: Sequence[str] | None) -> Array:
    """One text for each row; "" where the label is missing."""
    codes, distinct = pd.factorize(_one_column(labels))
    texts = [as_text(value) for value in distinct]
    if names is not None:
        if stray := [
            text for text in texts if text and not (_INTEGER.fullmatch(text) and -1 <= int(text) < len(names))
        ]:
            raise InputError(f"The labels {listing(stray)} are not among the {len(names)} classes that the data names.")
        texts = ["" if text in ("", "-1") else names[int(text)] for text in texts]
    else:
        # "NA" and "None" can be classes, but not among numbers.
        numeric = all(_number(text) is not None for text in texts if text.lower() not in MISSING)
        numeric &= any(_number(text) is not None for text in texts)
        absent = MISSING if numeric else ("nan", "null", "#n/a")
        texts = ["" if text.lower() in absent else text for text in texts]
        if numeric:
            texts = [as_text(_number(t)) if t and not _INTEGER.fullmatch(t) and "," not in t else t for t in texts]
    return np.asarray(np.array([*texts, ""], object)[codes])


def _one_column(labels: Any) -> Array:
    if isinstance(labels, pd.Series) and labels.dtype == object and len(labels) and np.ndim(labels.iloc[0]):
        labels = labels.tolist()
    try:
        array = np.asarray(labels, object) if isinstance(labels, list | tuple) else np.asarray(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"The labels are not one value for each sample: {error}") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1 and not (
        array.dtype == object and any(isinstance(v, list | dict | np.ndarray) for v in array[:99])
    ):
        return array.astype(array.dtype.newbyteorder("=")) if array.dtype.kind in "iuf" else array
    if array.ndim != 2 or not ((array == 0) | (array == 1)).all():
        raise InputError(
            f"The labels have the shape {array.shape} and are not one-hot. Give one class for each sample: "
            "multi-label and soft labels cannot be audited."
        )
    counts = (array == 1).sum(axis=1)
    if (counts > 1).any():
        raise InputError(
            f"The data is multi-label: rows {listing(np.flatnonzero(counts > 1), 5)} have several classes. "
            "Give one class for each sample."
        )
    return np.where(counts == 1, (array == 1).argmax(axis=1), np.nan)


def _number(text: str) -> float | None:
    try:
        number = float(text.replace(",", ".").replace("_", " "))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def encode(texts: Array, names: Sequence[str] | None) -> tuple[Array, tuple[str, ...], tuple[int, ...] | None]:
    """Class positions, the classes in their natural order, and their integer labels if they have any."""
    codes, distinct = pd.factorize(texts)
    numbers = None
    if names is not None:
        number_of = {name: number for number, name in enumerate(names)}
        classes = sorted(distinct, key=number_of.__getitem__)
        numbers = tuple(number_of[name] for name in classes)
    elif all(_number(text) is not None for text in distinct):
        classes = sorted(distinct, key=lambda text: (_number(text), text))
        numbers = tuple(map(int, classes)) if all(map(_INTEGER.fullmatch, classes)) else None
    else:
        classes = sorted(distinct)
    return pd.Index(classes).get_indexer(distinct)[codes].astype(np.int64), tuple(classes), numbers


def check_classes(classes: Sequence[str], count: int) -> list[str]:
    """Refuse labels that are not classes, and return notes on those that look wrong."""
    if len(classes) == 1:
        raise InputError(
            f"Every sample has the label {classes[0]!r}: one class has no margin. At least two are needed."
        )
    numbers = [_number(text) for text in classes]
    fractional = None not in numbers and any(number % 1 for number in numbers if number is not None)
    if fractional and (len(classes) > _MOST_FRACTIONAL_CLASSES or 2 * len(classes) > count):
        raise InputError(
            f"The labels look continuous ({listing(classes, 4)}), not like classes. Bin them, or name "
            "another column with --label-column."
        )
    if len(classes) == count:
        raise InputError(
            f"There are as many classes as rows ({count:,}), so the labels look like ids. "
            "Name the classes with --labels or --label-column."
        )
    notes = []
    if 2 * len(classes) > count >= 20:
        notes.append(f"There are {len(classes):,} classes for {count:,} samples. Check that the labels are classes.")
    alike = defaultdict(list)
    for text in classes:
        alike[str(int(text)) if _INTEGER.fullmatch(text) else "".join(text.casefold().split())].append(repr(text))
    if groups := [" and ".join(group) for group in alike.values() if len(group) > 1]:
        notes.append(
            f"These labels differ only in case, spaces or leading zeros, and are kept apart: {listing(groups)}."
        )
    if doubtful := [repr(text) for text in classes if text.lower() in MISSING]:
        notes.append(f"The label {listing(doubtful)} is taken as a class, not as a missing label.")
    return notes
