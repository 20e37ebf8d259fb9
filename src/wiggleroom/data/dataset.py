"""Validated, labelled samples."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wiggleroom._core.types import Array, Json


def is_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `wiggleroom.load` returns.

    `x`, `y`, `rows` and `ids` describe the samples in use; `shape`, `classes` and `notes` the whole set.
    Images have their channels last.
    """

    shape: tuple[int, ...]
    classes: tuple[str, ...]
    rows: Array  # each sample's row in the input as given
    notes: tuple[str, ...]  # every conversion, and whatever looks wrong
    _values: Array  # (samples, features), as stored: divide by `_scale`
    _scale: float
    _labels: Array  # positions in `classes`
    _table: Any  # one row for each input row: index, id, status, label, and maybe reason and shown
    _numbers: tuple[int, ...] | None = None  # the classes' integer labels, where they have them
    _transform: Json = field(default_factory=dict)  # what held-out data needs to be read alike
    _source: Json | None = None  # how to read it again; None for data from memory

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} samples of shape {self.shape} in {len(self.classes):,} classes>"

    @property
    def x(self) -> Array:
        """A float64 copy of the samples, on the scale on which distances are measured."""
        return self._take(slice(None), np.float64)

    @property
    def y(self) -> Array:
        """The labels, as text."""
        return np.asarray(np.array(self.classes, object)[self._labels])

    @property
    def ids(self) -> Array:
        """Each sample's path, id or row, as text."""
        return np.asarray(self._table["id"].to_numpy(object)[self.rows])

    def _take(self, positions: Any, dtype: type[np.floating[Any]] = np.float32) -> Array:
        return np.asarray(np.divide(self._values[positions], self._scale, dtype=dtype).reshape(-1, *self.shape))

    @cached_property
    def _range(self) -> tuple[float, float]:
        return float(self._values.min()) / self._scale, float(self._values.max()) / self._scale

    @property
    def _is_picture(self) -> bool:
        """Whether the samples are images in [0, 1], to which an observer applies."""
        changed = "mean" in self._transform or self._transform.get("unit_norm")
        return is_image_shape(self.shape) and not changed and self._range[0] >= 0 and self._range[1] <= 1

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.shape, self._scale, self.classes, self._values.dtype.name)).encode())
        for array in (self._labels.astype("<i8"), self.rows.astype("<i8"), self._values):
            digest.update(array.data)
        return digest.hexdigest()
