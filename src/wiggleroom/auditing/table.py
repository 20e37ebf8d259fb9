"""Per-sample results, spread over the rows of the input as given."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.classes import Nearest

# Every samples.parquet has these, empty where their part was not computed.
SAMPLE_COLUMNS = {
    "l2_distance": "float64",
    "l2_neighbor": "Int64",
    "hull_distance": "float64",
    "hull_class": "string",
    "linf_distance": "float64",
    "linf_neighbor": "Int64",
    "steps": "float64",
    "label_score": "float64",
    "suggested_label": "string",
    "steps_neighbor": "Int64",
    "own_hull_distance": "float64",
    "own_l2_distance": "float64",
    "own_l2_neighbor": "Int64",
    "duplicate_of": "Int64",
    "conflict": "boolean",
}


class Table:
    def __init__(self, data: Dataset, neighbors: Dataset, columns: dict[str, str] | None = None) -> None:
        self._data = data
        self._neighbors = neighbors
        self._index = data._table.index
        self._columns = {name: pd.Series(index=self._index, dtype=kind) for name, kind in (columns or {}).items()}

    def add(self, name: str, values: Array, kind: str = "float64") -> None:
        self._columns[name] = pd.Series(values, self._data.rows, kind).reindex(self._index)

    def add_rows(self, name: str, positions: Array) -> None:
        """Positions among the neighbours' samples, or -1, as input rows."""
        self.add(name, pd.arrays.IntegerArray(self._neighbors.rows[positions].astype(np.int64), positions < 0), "Int64")

    def add_nearest(self, prefix: str, nearest: Nearest) -> None:
        self.add(f"{prefix}_distance", np.where(nearest.neighbor < 0, np.nan, nearest.distance))
        self.add_rows(f"{prefix}_neighbor", nearest.neighbor)

    def frame(self) -> Any:
        given = self._data._table.astype({"id": "string", "status": "string"})
        return pd.concat([given.iloc[:, :4], pd.DataFrame(self._columns), given.iloc[:, 4:]], axis=1)
