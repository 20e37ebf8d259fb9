"""--categorical: one feature for each category of a column."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.errors import listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import MISSING, as_text
from wiggleroom.data.raw import check_size
from wiggleroom.data.reading import Reading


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
    reading.notes.append(f"Column {name!r} is one-hot encoded as {len(categories):,} features.")
    check_size(len(column), [len(categories)], 4)
    positions = pd.Index(categories).get_indexer(pd.Index(texts))[codes]
    features: Array = (positions[:, None] == np.arange(len(categories))).astype(np.float32)
    missing = (texts == "")[codes]
    if missing.any() and reading.options.missing == "median":
        reading.notes.append(f"{missing.sum():,} missing cells of column {name!r} are read as no category.")
    else:
        features[missing] = np.nan
    return features, categories


def _category(cell: object) -> str:
    """Empty for a missing cell. "None" is a category like any other."""
    text = as_text(cell)
    return "" if text.lower() in MISSING and text.lower() != "none" else text
