"""Data that is already in Python: arrays, tensors, DataFrames, and PyTorch and Hugging Face data sets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.raw import Raw, check_size
from wiggleroom.data.readers.arrays import chosen_keys, from_tensors
from wiggleroom.data.readers.files import given_labels
from wiggleroom.data.readers.parquet import from_arrow
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES, split_table


def read(source: Any, reading: Reading) -> Raw:
    if isinstance(source, tuple) and len(source) == 2 and reading.options.labels is None:
        return read(source[0], replace(reading, options=replace(reading.options, labels=source[1])))
    labels = given_labels(reading)
    if isinstance(source, Mapping):
        if not all(hasattr(part, "features") for part in source.values()):
            x, y = chosen_keys([str(key) for key in source], "The mapping", reading, labels is not None)
            return _arrays(source[x], from_tensors(source[y]) if labels is None else labels)
        source = source[reading.choose_split(list(source), "The DatasetDict")]
    else:
        reading.refuse_split("Data in memory")
    if isinstance(source, pd.DataFrame):
        return replace(split_table(source, reading, labels), borrowed=True)
    if isinstance(source, pa.Table):
        return from_arrow(source, reading, labels, Path())
    if hasattr(source, "with_format") and hasattr(source, "features") and hasattr(source, "__len__"):
        return from_arrow(source.with_format("arrow")[:], reading, labels, Path())
    if hasattr(source, "dataset") and hasattr(source, "batch_size"):
        raise InputError("A DataLoader may shuffle or drop samples. Pass its .dataset instead.")
    array_like = hasattr(source, "__array__") or hasattr(source, "toarray")
    if not array_like and not (hasattr(source, "__iter__") or hasattr(source, "__getitem__")):
        raise InputError(f"A {type(source).__name__} is not data that wiggleroom reads.")
    if array_like or (isinstance(source, list | tuple) and labels is not None):
        return _arrays(source, labels)
    return _items(source, labels, reading)


def _arrays(source: Any, labels: Any) -> Raw:
    if labels is None:
        raise InputError("The samples have no labels. Pass them second, as in wiggleroom.audit(x, y).")
    if hasattr(source, "toarray"):
        check_size(source.shape[0], source.shape[1:], source.dtype.itemsize)
        return Raw(source.toarray(), labels)
    if isinstance(source, list | tuple) and source and isinstance(source[0], Image.Image):
        return Raw(Photos(list(source)), labels)
    source = from_tensors(source)
    try:
        return Raw(np.asarray(source), labels, borrowed=True)
    except ValueError as error:
        shapes = dict.fromkeys(np.shape(sample) for sample in source)
        raise InputError(f"The samples differ in shape: {listing(shapes, 5)}. Bring them to one size first.") from error


def _items(source: Any, labels: Any, reading: Reading) -> Raw:
    """A data set whose items are (sample, label), or mappings with both."""
    indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__") and not hasattr(source, "__iter__")
    count = len(source) if hasattr(source, "__len__") else 0
    samples = []
    found = []
    with reading.progress.bar("Reading samples", count) as advance:
        for item in (source[row] for row in range(count)) if indexed else source:
            sample, label = _pair(item, reading)
            samples.append(from_tensors(sample))
            found.append(from_tensors(label)[()] if hasattr(label, "detach") else label)
            if len(samples) == 1 and isinstance(samples[0], np.ndarray):
                check_size(count, samples[0].shape, 2 * samples[0].itemsize)
            advance(1)
    raw = _arrays(samples, found if labels is None else labels)
    names = getattr(source, "classes", None)
    if (
        labels is None
        and isinstance(names, list)
        and all(isinstance(n, int | np.integer) and 0 <= n < len(names) for n in found)
    ):
        raw.class_names = [str(name) for name in names]
    return raw


def _pair(item: Any, reading: Reading) -> tuple[Any, Any]:
    if isinstance(item, tuple) and len(item) >= 2:
        return item[0], item[1]
    if (
        isinstance(item, list)
        and len(item) == 2
        and (np.ndim(from_tensors(item[0])) or isinstance(item[0], Image.Image))
    ):
        return item[0], item[1]
    if isinstance(item, Mapping):
        wanted = [reading.label_column] if reading.label_column else [*LABEL_NAMES, "labels"]
        label = [key for key in item if key in wanted]
        rest = [key for key in item if key not in (*label, *reading.ignore_columns)]
        if len(label) == len(rest) == 1:
            return item[rest[0]], item[label[0]]
        raise InputError(
            f"Each item has the keys {listing(item)}. Use label_column and ignore_columns to leave one of each."
        )
    raise InputError(
        "The samples have no labels. Pass them second, as in wiggleroom.audit(x, y), or give (sample, label) items."
    )
