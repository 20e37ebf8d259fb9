"""A table's cells, with what its file says about how to read them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import Untyped, as_text


class Dialect(NamedTuple):
    separators: str  # Any of these ends a cell.
    padding: str = ""  # These are passed over before a cell.


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the cells of a hand-made table stand in its file. All counts are from 0."""

    above: int  # how many lines or rows come before the first sample
    rows: Array  # of the samples, among the rows below those
    columns: list[int]
    repeats: Array  # of the header, among the rows below that are not blank
    dialect: Dialect | None = None  # of text
    quoted: bool = True  # of text. If not, quotes are text: each line is one record, and each separator ends a cell.
    sheet: str | None = None  # of a workbook


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    has_header: bool = True  # if not, the columns are named by their numbers
    decimal: str | None = "."  # what "1.234" means with no other evidence; None if unknown
    typed: bool = True  # whether the format tells text from numbers
    usual_label: str | None = None  # the column where the format keeps its labels
    index_columns: tuple[str, ...] = ()  # those that pandas saved its index as
    path: Path | None = None
    placement: Placement | None = None

    def labels(self, column: str) -> object:
        """A column as `Raw.labels` takes it."""
        return self.frame[column] if self.typed else Untyped(self.frame[column])

    def with_text_names(self) -> Table:
        """The table with its columns named by distinct texts."""
        names = [as_text(name) or f"Unnamed: {number}" for number, name in enumerate(self.frame.columns)]
        index = pd.Index(names)
        repeated = sorted(set(index[index.duplicated()]))
        if repeated:
            raise InputError(f"The table has more than one column named {listing(map(repr, repeated))}. Rename them.")
        return replace(self, frame=self.frame.set_axis(names, axis=1))
