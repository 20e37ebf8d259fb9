"""The public view of labelled data."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData


class Dataset:
    """What `wiggleroom.load` returns.

    `x`, `y`, `rows` and `ids` describe the samples in use; `shape`, `classes` and `notes` the whole set.
    Images have their channels last.
    """

    def __init__(self, data: LabelledData) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} samples of shape {self.shape} in {len(self.classes):,} classes>"

    @property
    def x(self) -> Array:
        """A float64 copy of the samples, on the scale on which distances are measured."""
        return self._data.features.take(slice(None), np.float64)

    @property
    def y(self) -> Array:
        """The labels, as text."""
        return np.asarray(np.array(self.classes, object)[self._data.labels])

    @property
    def rows(self) -> Array:
        """Each sample's row in the input as given."""
        return self._data.rows

    @property
    def ids(self) -> Array:
        """Each sample's path, id or row, as text."""
        return np.asarray(self._data.table["id"].to_numpy(object)[self.rows])

    @property
    def classes(self) -> tuple[str, ...]:
        """The distinct labels, in their natural order."""
        return self._data.classes

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return self._data.features.shape

    @property
    def notes(self) -> tuple[str, ...]:
        """Every conversion, and whatever looks wrong."""
        return tuple(map(str, self._data.notes))


def data_of(dataset: Dataset) -> LabelledData:
    """What stands behind the view, for the rest of the package."""
    return dataset._data
