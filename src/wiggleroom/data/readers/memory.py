"""Data that is already in Python: arrays, tensors, DataFrames, and PyTorch and Hugging Face data sets.

Other libraries' objects are known by their methods, so that those libraries are never imported.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from PIL import Image

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import arrow, hugging_face
from wiggleroom.data.readers.array_keys import choose_keys
from wiggleroom.data.readers.given_labels import given_labels
from wiggleroom.data.readers.items import collect_items
from wiggleroom.data.readers.sparse import SparseMatrix, densified
from wiggleroom.data.readers.tensors import from_tensors
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.roles import split_table
from wiggleroom.data.tables.table import Table


def read(source: object, reading: Reading) -> Raw:
    if isinstance(source, tuple) and len(source) == 2 and reading.options.labels is None:
        samples, labels = source
        return read(samples, replace(reading, options=replace(reading.options, labels=labels)))
    labels = given_labels(reading)
    if not isinstance(source, Mapping):
        reading.refuse_split("Data in memory")
        return _one_split(source, labels, reading)
    is_dataset_dict = all(hasattr(part, "features") for part in source.values())
    if is_dataset_dict:
        split = reading.choose_split(list(source), "The DatasetDict")
        return _one_split(source[split], labels, reading)
    keys = choose_keys([str(key) for key in source], "The mapping", reading, labels_given=labels is not None)
    if labels is None:
        labels = from_tensors(source[keys.labels])
    return _from_arrays(source[keys.samples], labels)


def _one_split(source: object, labels: object, reading: Reading) -> Raw:
    if isinstance(source, pd.DataFrame):
        return replace(split_table(Table(source), reading, labels), borrowed=True)
    if isinstance(source, pa.Table):
        return arrow.read(source, reading, labels, Path())
    if hugging_face.is_data_set(source):
        return arrow.read(hugging_face.table_of(source, reading), reading, labels, Path())
    if hasattr(source, "dataset") and hasattr(source, "batch_size"):
        raise InputError("A DataLoader may shuffle or drop samples. Pass its .dataset instead.")
    if hasattr(source, "__array__") or hasattr(source, "toarray"):
        return _from_arrays(source, labels)
    if isinstance(source, list | tuple) and labels is not None:
        if reading.options.embed is not None and any(isinstance(sample, str) for sample in source):
            source = np.fromiter(source, object, len(source))  # An array of str would pad each to the longest.
        return _from_arrays(source, labels)
    if hasattr(source, "__iter__") or hasattr(source, "__getitem__"):
        return _from_items(source, labels, reading)
    raise InputError(f"A {type(source).__name__} is not data that wiggleroom reads.")


def _from_arrays(source: object, labels: object) -> Raw:
    if labels is None:
        raise InputError("The samples have no labels. Pass them second, as in wiggleroom.audit(x, y).")
    if isinstance(source, SparseMatrix):
        return Raw(densified(source), labels)
    if isinstance(source, list | tuple) and source and isinstance(source[0], Image.Image):
        return Raw(Photos(list(source)), labels)
    samples = from_tensors(source)
    try:
        return Raw(np.asarray(samples), labels, borrowed=True)
    except ValueError as error:
        shapes = dict.fromkeys(np.shape(sample) for sample in cast(Iterable[ArrayLike], samples))
        raise InputError(f"The samples differ in shape: {listing(shapes, 5)}. Bring them to one size first.") from error


def _from_items(source: object, labels: object, reading: Reading) -> Raw:
    items = collect_items(source, reading)
    if labels is not None:
        return _from_arrays(items.samples, labels)
    return replace(_from_arrays(items.samples, items.labels), class_names=items.class_names)
