"""A table's feature columns as one array of numbers."""

from __future__ import annotations

import shlex
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array, Json
from wiggleroom.data.labels import as_text
from wiggleroom.data.numbers import MISSING, TextColumn
from wiggleroom.data.options import Reading
from wiggleroom.data.raw import check_size
from wiggleroom.data.tables.columns import find_all

_TOTALS = r"(?i)\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*"
_FEW_CATEGORIES = 50


def check_last_row(cells: list[Any], row: int) -> None:
    if pd.Series([cell for cell in cells if isinstance(cell, str)], dtype=str).str.fullmatch(_TOTALS).any():
        raise InputError(f"The last row looks like a row of totals, not a sample. Leave it out with --exclude {row}.")


def table_features(
    frame: Any, rows: Array, usual_mark: str | None, reading: Reading, transform: Json
) -> tuple[Array, list[str]]:
    """The features of these rows, with NaN where a cell is missing, and a name for each."""
    categorical = find_all(frame, reading.options.categorical, "--categorical")
    if reading.fitted is not None and "columns" in reading.fitted:
        if absent := [column for column in reading.fitted["columns"] if column not in frame.columns]:
            raise InputError(f"The held-out table lacks the columns {listing(absent)}, which the training set has.")
        if extra := [column for column in frame.columns if column not in reading.fitted["columns"]]:
            reading.notes.append(f"Left out the columns {listing(extra)}, which the training set lacks.")
        frame = frame[reading.fitted["columns"]]
    if not len(frame.columns):
        raise InputError("The table has no feature columns.")
    frame = frame.iloc[rows]
    transform["columns"] = list(frame.columns)
    parts: dict[str, Any] = {}
    for name, column in frame.items():
        if name in categorical:
            parts[name] = _one_hot(name, column, reading, transform.setdefault("categories", {}))
        else:
            parts[name] = _numbers(name, column, rows)
    _read_text(parts, frame, usual_mark, reading)

    if len(parts) == 1 and (only := next(iter(parts.values()))).ndim > 2:
        return only, []
    if len(parts) > 1 and (
        lists := [name for name, part in parts.items() if part.ndim > 1 and name not in categorical]
    ):
        reading.notes.append(f"The lists in {listing(lists)} and the other columns together are the features.")
    flat = [part.reshape(len(rows), -1) for part in parts.values()]
    names = [name for name, part in zip(parts, flat, strict=True) for _ in range(part.shape[1])]
    check_size(len(rows), [len(names)], np.result_type(*{part.dtype for part in flat}).itemsize)
    return np.concatenate(flat, axis=1), names


def _numbers(name: str, column: Any, rows: Array) -> Any:
    if column.dtype.kind in "biuf":
        plain = isinstance(column.dtype, np.dtype)
        return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)
    present = column.dropna()
    if len(present) and isinstance(present.iloc[0], list | tuple | np.ndarray):
        return _stacked(name, column, rows)
    stored = np.zeros(len(column))
    if column.dtype == object or not pd.api.types.is_string_dtype(column.dtype):
        # Numbers among text, as in a workbook, have no decimal mark to judge. They are added to a textual 0.
        column = column.astype(object)
        is_number = column.map(lambda cell: isinstance(cell, Real)).to_numpy(bool)
        stored[is_number] = column[is_number]
        if is_number.all():
            return stored
        column = column.mask(is_number & ~np.isnan(stored), "0").map(
            lambda cell: cell if isinstance(cell, str) else as_text(cell)
        )
    cells = pa.array(column, pa.string(), from_pandas=True)
    return TextColumn(name, cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells, rows, stored)


def _stacked(name: str, column: Any, rows: Array) -> Array:
    def dense(cell: Any) -> Array:
        array = np.asarray(cell)
        return np.array([dense(part) for part in array]) if array.dtype == object and array.ndim else array

    missing = column.isna().to_numpy()
    arrays = [dense(cell) for cell in column[~missing]]
    for row, array in zip(rows[~missing], arrays, strict=True):
        if array.shape != arrays[0].shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"Column {name!r} must hold lists of numbers of one length, but row {row} has {array.size} "
                f"values of type {array.dtype} and the first has {arrays[0].size}. Or use --ignore-columns."
            )
    if not missing.any():
        return np.stack(arrays)
    out = np.full((len(rows), *arrays[0].shape), np.nan, np.promote_types(arrays[0].dtype, np.float32))
    out[~missing] = arrays
    return out


def _one_hot(name: str, column: Any, reading: Reading, stored: Json) -> Array:
    codes, distinct = pd.factorize(column)
    texts = np.array([*map(as_text, distinct), ""], object)
    texts[[text.lower() in MISSING and text.lower() != "none" for text in texts]] = ""
    seen = sorted(set(texts) - {""})
    categories = stored[name] = reading.fitted["categories"][name] if reading.fitted else seen
    if unseen := [text for text in seen if text not in categories]:
        reading.notes.append(
            f"Column {name!r} has categories that the training set lacks, read as none: {listing(unseen)}."
        )
    reading.notes.append(f"Column {name!r} is one-hot encoded as {len(categories):,} features.")
    check_size(len(column), [len(categories)], 4)
    out = (pd.Index(categories).get_indexer(texts)[codes, None] == np.arange(len(categories))).astype(np.float32)
    if (missing := (texts == "")[codes]).any() and reading.options.missing == "median":
        reading.notes.append(f"{missing.sum():,} missing cells of column {name!r} are read as no category.")
    else:
        out[missing] = np.nan
    return np.asarray(out)


def _read_text(parts: dict[str, Any], frame: Any, usual_mark: str | None, reading: Reading) -> None:
    """Replace each TextColumn by its numbers. Columns that show their decimal mark settle it for the rest."""
    columns = [part for part in parts.values() if isinstance(part, TextColumn)]
    if unreadable := [column for column in columns if not column.marks]:
        raise InputError(_text_message(unreadable, frame))
    shown = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    mark = reading.options.decimal or (next(iter(shown)) if len(shown) == 1 else None)
    if "," in shown or mark == ",":
        reading.notes.append("Commas in numbers are read as decimal marks.")
    for column in columns:
        parts[column.name] = column.read(mark, None if shown else usual_mark, reading.notes)


def _text_message(columns: list[TextColumn], frame: Any) -> str:
    faulty = [column.name for column in columns if column.mostly_numbers]
    few = [
        c.name
        for c in columns
        if c.name not in faulty and frame[c.name].astype(str).nunique() <= min(_FEW_CATEGORIES, len(frame) // 2)
    ]
    many = [column.name for column in columns if column.name not in faulty + few]
    advice = [
        f"{option} {shlex.quote(','.join(names))}"
        for option, names in (("--categorical", few), ("--ignore-columns", many))
        if names
    ]
    return (
        f"Features must be numbers, but {listing((f'column {c.name!r} has {c.example()}' for c in columns), 5)}. "
        + (f"Mend or --exclude the odd cells of {listing(faulty)}. " if faulty else "")
        + (f"Try {' '.join(advice)} " if advice else "")
        + "(--categorical one-hot encodes a column; --ignore-columns, --id-column and --show-column leave it out)."
    )
