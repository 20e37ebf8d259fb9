"""Unlabelled samples, brought to the features of data that has been read."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.dataset import Dataset, data_of
from wiggleroom.data.loading import read
from wiggleroom.data.provenance import Transform
from wiggleroom.data.readers.tensors import from_tensors
from wiggleroom.data.reading import Reading
from wiggleroom.data.stored_options import options_from


def read_alike(source: object, transform: Transform, scale: float, reading: Reading) -> Array:
    """In float64, in the shape and on the scale of the data, which was divided by `scale`.

    Float images within [0, 1] are on that scale already. So the samples of a Dataset can be passed back.
    """
    if isinstance(source, Dataset):
        return np.asarray(data_of(source).features.take(slice(None), np.float64))
    source = from_tensors(source)
    options = replace(options_from(transform.options), strict=True)
    if isinstance(source, np.ndarray) and source.dtype.kind == "f" and len(transform.shape) > 1 and source.size:
        scale = 1 if source.min() >= 0 and source.max() <= 1 else scale
    if transform.embedding is None and transform.mean is None and not transform.unit_norm:
        options = replace(options, scale=scale)
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, pd.DataFrame) and transform.columns and set(transform.columns) <= set(map(str, source)):
            source = source.rename(columns=str)[list(transform.columns)].reset_index(drop=True)
            options = replace(options, ignore_columns=(), id_column="none", show_column=None)
        options = replace(options, labels=np.zeros(_count(source), np.int64), label_column=None)
    found = read(source, replace(reading, options=options, fitted=transform, notes=[]))
    return found.features.take(slice(None), np.float64)


def _count(source: object) -> int:
    shape = getattr(source, "shape", None)
    if shape:
        return int(shape[0])
    if not hasattr(source, "__len__") or shape == ():
        raise InputError(f"Give the samples as an array, a table or a list, not as a {type(source).__name__}.")
    return len(source)
