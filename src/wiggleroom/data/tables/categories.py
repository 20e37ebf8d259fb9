"""--categorical: one feature for each category of a column."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.types import Array
from wiggleroom.data.labels import MISSING, as_text
from wiggleroom.data.reading import Reading

_MANY_CATEGORIES = 1000
_MOST_BYTES_FOR_MANY = 128 << 20


def one_hot(name: str, column: pd.Series, reading: Reading) -> tuple[Array, tuple[str, ...]]:
    """The features, and the categories that they stand for."""
    codes, distinct = pd.factorize(column)
    texts = np.array([*map(_category, distinct), ""], object)  # A missing cell has the code -1.
    seen = tuple(sorted(set(texts) - {""}))
    categories = seen if reading.fitted is None else (reading.fitted.categories or {})[name]
    unseen = sorted(set(seen) - set(categories))
    if unseen:
        reading.notes.append(
            f"Column {name!r} has categories that the training set lacks, read as none: {listing(unseen)}."
        )
    _check_count(name, len(column), len(categories), reading)
    reading.notes.append(f"Column {name!r} is one-hot encoded as {counted(len(categories), 'feature')}.")
    positions = pd.Index(categories).get_indexer(pd.Index(texts))[codes]
    features = np.zeros((len(column), len(categories)), np.float32)
    known = np.flatnonzero(positions >= 0)
    features[known, positions[known]] = 1
    missing = (texts == "")[codes]
    if missing.any() and reading.options.missing == "median":
        reading.notes.append(f"Read {counted(int(missing.sum()), 'missing cell')} of column {name!r} as no category.")
    else:
        features[missing] = np.nan
    return features, categories


def _check_count(name: str, rows: int, categories: int, reading: Reading) -> None:
    """Categories that grow with the rows would take the square of their number. A held-out set adds none."""
    size = 4 * rows * categories
    is_too_many = reading.fitted is None and categories > _MANY_CATEGORIES and size > _MOST_BYTES_FOR_MANY
    if is_too_many or size > free_memory():
        raise InputError(
            f"--categorical {name}: the column has {categories:,} distinct values in {rows:,} rows, and a feature "
            f"for each would take {format_size(size)}. Leave it out with --ignore-columns in place of --categorical, "
            f"or group its rare values, to at most {_MANY_CATEGORIES:,} in all."
        )


def _category(cell: object) -> str:
    """Empty for a missing cell. "None" is a category like any other."""
    text = as_text(cell)
    return "" if text.lower() in MISSING and text.lower() != "none" else text
