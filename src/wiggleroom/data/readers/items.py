"""Data sets in PyTorch's manner, whose items are (sample, label) or mappings with both."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.raw import check_size
from wiggleroom.data.readers.tensors import from_tensor_item, from_tensors
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.label_column import LABEL_NAMES


@dataclass(frozen=True)
class Items:
    samples: list[object]
    labels: list[object]
    class_names: list[str] | None


def collect_items(source: object, reading: Reading) -> Items:
    count = len(source) if isinstance(source, Sized) else 0
    samples: list[object] = []
    labels = []
    with reading.progress.bar("Reading samples", count) as advance:
        for item in _each_item(source):
            sample, label = _sample_and_label(item, reading)
            sample = from_tensors(sample)
            if not samples and isinstance(sample, np.ndarray):
                check_size(count, sample.shape, 2 * sample.itemsize)  # Once in the list, and once stacked.
            samples.append(sample)
            labels.append(from_tensor_item(label) if hasattr(label, "detach") else label)
            advance(1)
    return Items(samples, labels, _class_names(source, labels))


def _each_item(source: object) -> Iterable[object]:
    """One that can only be indexed need not raise IndexError at its end, so its length is heeded."""
    if isinstance(source, Sized) and hasattr(source, "__getitem__") and not hasattr(source, "__iter__"):
        return (source[row] for row in range(len(source)))
    return cast(Iterable[object], source)


def _sample_and_label(item: object, reading: Reading) -> tuple[object, object]:
    if isinstance(item, tuple) and len(item) >= 2:
        return item[0], item[1]
    if isinstance(item, list) and len(item) == 2 and _is_array_or_image(item[0]):  # not just two features
        return item[0], item[1]
    if not isinstance(item, Mapping):
        raise InputError(
            "The samples have no labels. Pass them second, as in wiggleroom.audit(x, y), or give (sample, label) items."
        )
    reading.applied.update(("label_column", "ignore_columns"))
    label_names = [reading.label_column] if reading.label_column else [*LABEL_NAMES, "labels"]
    label_keys = [key for key in item if key in label_names]
    sample_keys = [key for key in item if key not in (*label_keys, *reading.ignore_columns)]
    if len(label_keys) != 1 or len(sample_keys) != 1:
        raise InputError(
            f"Each item has the keys {listing(item)}. Use label_column and ignore_columns to leave one of each."
        )
    return item[sample_keys[0]], item[label_keys[0]]


def _is_array_or_image(value: object) -> bool:
    return isinstance(value, Image.Image) or np.ndim(cast(ArrayLike, from_tensors(value))) > 0


def _class_names(source: object, labels: list[object]) -> list[str] | None:
    """The data set's `classes`, if the labels are positions in it."""
    names = getattr(source, "classes", None)
    if not isinstance(names, list):
        return None
    if all(isinstance(label, int | np.integer) and 0 <= label < len(names) for label in labels):
        return [str(name) for name in names]
    return None
