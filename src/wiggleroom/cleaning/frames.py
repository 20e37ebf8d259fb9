"""A cleaned table as a DataFrame."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.layout import Tables, layout_of
from wiggleroom.cleaning.original import Original
from wiggleroom.data.tables.formats import read_table
from wiggleroom.data.tables.numbers import TextColumn
from wiggleroom.data.tables.table import Table

_CODE = r"\s*(0\d|\d{16})"  # Leading zeros and long ids would not survive as numbers.


class CleanedFrame(NamedTuple):
    frame: pd.DataFrame
    label_position: int | None  # None if the labels are apart from it


def cleaned_frame(original: Original, edit: Edit) -> CleanedFrame | None:
    """None if the data is no table, or the table is not at hand."""
    table = _table(original)
    if table is None:
        return None
    frame = table.frame.copy()
    position = None
    if original.reading.options.labels is None:
        position = list(table.with_text_names().frame.columns).index(str(original.label_column))
        frame.isetitem(position, _relabelled(frame.iloc[:, position], edit).array)
    if not table.typed:
        for number in range(frame.shape[1]):
            column = _as_numbers(frame.iloc[:, number], original.reading.options.decimal, table.decimal)
            if number != position or column.dtype.kind == "i":
                frame.isetitem(number, column.array)
    if table.index_columns and original.frame is None:
        label = None if position is None else frame.columns[position]
        frame = frame.set_index([name for name in table.index_columns if name != label] or frame.index)
        frame = frame.rename_axis([None if "__index_level" in str(name) else name for name in frame.index.names])
        position = None if label is None else list(frame.columns).index(label)
    return CleanedFrame(frame.iloc[np.flatnonzero(edit.kept)], position)


def _table(original: Original) -> Table | None:
    if original.frame is not None:
        return Table(original.frame)
    layout = layout_of(original)
    if not isinstance(layout, Tables):
        return None
    tables = [read_table(path, original.reading) for path in layout.files]
    first = tables[0]
    frame = pd.concat([table.frame for table in tables], ignore_index=len(tables) > 1)
    return Table(frame, first.has_header, first.decimal, first.typed, index_columns=first.index_columns)


def _relabelled(column: pd.Series, edit: Edit) -> pd.Series:
    values = column.to_numpy(object, copy=True)
    for row, cell in edit.new_cells(values.__getitem__).items():
        values[row] = cell
    return pd.Series(values, dtype=column.dtype)


def _as_numbers(column: pd.Series, chosen_mark: str | None, usual_mark: str | None) -> pd.Series:
    """A column of a format with no types, as numbers if that loses nothing."""
    text = TextColumn(str(column.name), column, np.arange(len(column)), np.zeros(1))
    if not text.marks or column.str.match(_CODE).any() or column.str.fullmatch("true|false", case=False).any():
        return column
    with suppress(InputError):
        numbers = pd.Series(text.read(chosen_mark, usual_mark, []))
        return numbers.astype(np.int64) if column.str.fullmatch(r"\s*[+-]?\d+\s*").all() else numbers
    return column
