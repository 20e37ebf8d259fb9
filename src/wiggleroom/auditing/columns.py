"""Values for the samples in use, as columns over the rows of the input as given."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Nearest

ColumnType: TypeAlias = Literal["float64", "Int64", "string", "boolean"]

# A program may count on these columns' places, so later ones follow them.
_FIRST_COLUMNS = (
    *("l2_distance", "l2_neighbor", "hull_distance", "hull_class", "linf_distance", "linf_neighbor", "steps"),
    *("label_score", "suggested_label", "steps_neighbor", "own_hull_distance", "own_l2_distance", "own_l2_neighbor"),
    *("duplicate_of", "conflict"),
)


def in_table_order(columns: dict[str, ColumnType]) -> dict[str, ColumnType]:
    return {name: columns[name] for name in _FIRST_COLUMNS} | columns


def nearest_types(prefix: str) -> dict[str, ColumnType]:
    return {f"{prefix}_distance": "float64", f"{prefix}_neighbor": "Int64"}


class Columns:
    """Columns about `data`. Neighbours are among its own samples, unless they are `among` another set's."""

    def __init__(self, data: LabelledData, among: LabelledData | None = None) -> None:
        self._data = data
        self._neighbor_rows = (data if among is None else among).rows
        self.frame = pd.DataFrame(index=data.table.index)

    def add(self, name: str, values: Array | pd.arrays.IntegerArray, kind: ColumnType = "float64") -> None:
        self.frame[name] = pd.Series(values, self._data.rows, kind).reindex(self.frame.index)

    def add_rows(self, name: str, positions: Array) -> None:
        """Positions among the neighbours' samples, or -1, as input rows."""
        rows = self._neighbor_rows[positions].astype(np.int64)
        self.add(name, pd.arrays.IntegerArray(rows, positions < 0), "Int64")

    def add_groups(self, name: str, first: Array) -> None:
        """From the position of the first in each sample's group. A group of one is left empty."""
        self.add_rows(name, np.where(np.bincount(first)[first] > 1, first, -1))

    def add_nearest(self, prefix: str, nearest: Nearest) -> None:
        self.add(f"{prefix}_distance", np.where(nearest.neighbor < 0, np.nan, nearest.distance))
        self.add_rows(f"{prefix}_neighbor", nearest.neighbor)


def positions_in(column: pd.Series[int], data: LabelledData, among: LabelledData) -> Array:
    """The inverse of `Columns.add_rows`."""
    rows = column.to_numpy(np.int64, na_value=-1)[data.rows]
    return np.where(rows < 0, -1, among.positions(rows))


def nearest_in(table: pd.DataFrame, prefix: str, data: LabelledData, among: LabelledData) -> Nearest:
    """The inverse of `Columns.add_nearest`."""
    distance = table[f"{prefix}_distance"].fillna(np.inf).to_numpy(np.float64)[data.rows]
    return Nearest(distance, positions_in(table[f"{prefix}_neighbor"], data, among))
