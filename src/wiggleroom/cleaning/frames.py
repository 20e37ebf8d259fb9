"""A cleaned table as a DataFrame."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.cleaning.arrow_edits import column_number, whole_table, with_cells, with_ids_as_column
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.layout import Tables, layout_of
from wiggleroom.cleaning.original import Original
from wiggleroom.data.readers.shards import is_columnar, read_columnar
from wiggleroom.data.tables.excel import with_merged_cells_filled
from wiggleroom.data.tables.formats import read_table
from wiggleroom.data.tables.numbers import TextColumn
from wiggleroom.data.tables.table import Table

_CODE = r"\s*[+-]?(0\d|\d{16})"  # Leading zeros and long ids would not survive as numbers.


class CleanedFrame(NamedTuple):
    frame: pd.DataFrame
    labels: Array | None  # None if they are apart from it


def cleaned_frame(original: Original, edit: Edit, *, typed: bool) -> CleanedFrame | None:
    """None if the data is no table, or the table is not at hand. Unless `typed`, a sheet's cells stay as they are."""
    layout = layout_of(original)
    files = layout.files if isinstance(layout, Tables) else []
    label = str(original.label_column) if original.reading.options.labels is None else None
    if files and is_columnar(files[0]):
        frame, labels = _from_arrow(files, label, edit)
    elif files or original.frame is not None:
        frame, labels = _from_table(_table(original, files), label, edit, original, typed=typed)
    else:
        return None
    return CleanedFrame(frame.iloc[np.flatnonzero(edit.kept)], None if labels is None else labels[edit.kept])


def _from_arrow(files: list[Path], label: str | None, edit: Edit) -> CleanedFrame:
    """As pandas reads it, but that whole numbers with gaps stay whole."""
    shards = list(map(whole_table, files))
    if any(shard.schema != shards[0].schema for shard in shards):  # Only some have times that nanoseconds can hold.
        shards = list(map(read_columnar, files))
    table = pa.concat_tables(with_ids_as_column(shards))
    labels = None
    if label is not None:
        number = column_number(table, label)
        table = with_cells(table, number, edit.new_cells(lambda row: table[number][row].as_py()))
        labels = table[number].to_pandas().to_numpy()
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and name in frame and frame[name].dtype.kind == "f":
            values = column.fill_null(0).to_numpy()
            frame[name] = pd.arrays.IntegerArray(values, column.is_null().to_numpy(), copy=True)
    return CleanedFrame(frame, labels)


def _from_table(table: Table, label: str | None, edit: Edit, original: Original, *, typed: bool) -> CleanedFrame:
    frame = table.frame.copy()
    position = None if label is None else list(table.with_text_names().frame.columns).index(label)
    if position is not None:
        frame.isetitem(position, _relabelled(frame.iloc[:, position], edit))  # type: ignore[arg-type]
    is_sheet = table.placement is not None and table.placement.sheet is not None
    for number in range(frame.shape[1]):
        if not table.typed:
            column = _as_numbers(frame.iloc[:, number], original.reading.options.decimal, table.decimal)
            if number != position or column.dtype.kind == "i":
                frame.isetitem(number, column.array)
        elif is_sheet and typed:
            cells = [None if cell == "" else cell for cell in frame.iloc[:, number]]
            is_long = any(isinstance(cell, int) and abs(cell) > 1 << 53 for cell in cells)
            frame.isetitem(number, pd.array(cells) if is_long else pd.Series(cells).array)
    labels = None if position is None else frame.iloc[:, position].to_numpy()
    if table.index_columns:
        frame = frame.set_index([name for name in table.index_columns if name != label] or frame.index)
    return CleanedFrame(frame, labels)


def _table(original: Original, files: list[Path]) -> Table:
    if original.frame is not None:
        return Table(original.frame)
    tables = [with_merged_cells_filled(read_table(path, original.reading)) for path in files]
    counts_rows = all(isinstance(table.frame.index, pd.RangeIndex) for table in tables)
    return replace(tables[0], frame=pd.concat([table.frame for table in tables], ignore_index=counts_rows))


def _relabelled(column: pd.Series, edit: Edit) -> pd.Series:
    values = column.to_numpy(object, copy=True)
    for row, cell in edit.new_cells(values.__getitem__).items():
        values[row] = cell
    return pd.Series(values, column.index, column.dtype)


def _as_numbers(column: pd.Series, chosen_mark: str | None, usual_mark: str | None) -> pd.Series:
    """A column of a format with no types, as numbers if that loses nothing."""
    text = TextColumn(str(column.name), column, np.arange(len(column)), np.zeros(1))
    if not text.marks or column.str.match(_CODE).any() or column.str.fullmatch("true|false", case=False).any():
        return column
    with suppress(InputError):
        numbers = pd.Series(text.read(chosen_mark, usual_mark, []))
        return numbers.astype(np.int64) if column.str.fullmatch(r"\s*[+-]?\d+\s*").all() else numbers
    return column
