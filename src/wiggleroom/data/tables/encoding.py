"""A table's feature columns as one array of numbers."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import as_text
from wiggleroom.data.phrases import itemised
from wiggleroom.data.raw import check_size
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.categories import one_hot
from wiggleroom.data.tables.columns import find_columns
from wiggleroom.data.tables.fixes import Fix, FixableError
from wiggleroom.data.tables.numbers import LARGEST_INTEGER, TextColumn, is_too_large, judged_together
from wiggleroom.data.tables.text_advice import not_numbers

_CELLS_AT_ONCE = 1 << 17
_NO_NUMBERS = np.zeros(1)


@dataclass(frozen=True)
class EncodedTable:
    x: Array  # with NaN where a cell is missing
    feature_names: list[str]  # the column that each feature comes from
    columns: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]  # of the one-hot encoded columns


def encode_table(frame: pd.DataFrame, rows: Array, usual_mark: str | None, reading: Reading) -> EncodedTable:
    """The features of these rows. `usual_mark` is the decimal mark of the table's format, if it has one."""
    categorical = find_columns(frame, reading.categorical, "--categorical")
    frame = _like_the_training_set(frame, reading)
    if not len(frame.columns):
        raise InputError("The table has no feature columns.")
    if not np.array_equal(rows, np.arange(len(frame))):
        frame = frame.iloc[rows]

    names = frame.columns.tolist()
    categories = {}
    encoded: dict[str, Array] = {}
    texts = []
    plain = _plain_columns(frame.drop(columns=categorical) if categorical else frame, rows)
    for name in names:
        if name in categorical:
            encoded[name], categories[name] = one_hot(name, frame[name], reading)
            continue
        numbers = plain[name] if name in plain else _numbers(name, frame[name], rows)
        if isinstance(numbers, TextColumn):
            texts.append(numbers)
        else:
            encoded[name] = numbers
    encoded |= _read_texts(texts, frame, usual_mark, reading)

    x, feature_names = _joined({name: encoded[name] for name in names}, categorical, reading)
    _refuse_rounded_integers(x, feature_names, frame, rows)
    return EncodedTable(x, feature_names, tuple(names), categories)


def _like_the_training_set(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """A held-out table gets the training set's columns, in their order."""
    if reading.fitted is None or reading.fitted.columns is None:
        return frame
    wanted = reading.fitted.columns
    absent = [column for column in wanted if column not in frame.columns]
    if absent:
        raise InputError(f"The held-out table lacks the {itemised('column', absent)}, which the training set has.")
    extra = frame.columns.difference(list(wanted), sort=False).tolist()
    if extra:
        reading.notes.append(f"Left out the {itemised('column', extra)}, which the training set lacks.")
    return frame[list(wanted)]


def _joined(encoded: dict[str, Array], categorical: list[str], reading: Reading) -> tuple[Array, list[str]]:
    """The columns side by side, and each feature's name. A lone column of images keeps its shape."""
    arrays = list(encoded.values())
    if len(arrays) == 1 and arrays[0].ndim > 2:
        return arrays[0], []
    lists = [name for name, array in encoded.items() if array.ndim > 1 and name not in categorical]
    if lists and len(arrays) > 1:
        reading.notes.append(f"The lists in {listing(lists)} and the other columns together are the features.")
    count = len(arrays[0])
    flat = [array.reshape(count, -1) for array in arrays]
    names = []
    for name, array in zip(encoded, flat, strict=True):
        names += [name] * array.shape[1]
    dtype = np.result_type(*{array.dtype for array in flat})
    check_size(count, [len(names)], dtype.itemsize)
    return np.concatenate(flat, axis=1), names


def _refuse_rounded_integers(x: Array, feature_names: list[str], frame: pd.DataFrame, rows: Array) -> None:
    """Rounding would make rows equal that differ. Only the cells of a column with such large values are looked at."""
    if x.ndim != 2 or x.itemsize < 8:
        return
    is_large = (np.fmax.reduce(x) >= LARGEST_INTEGER) | (np.fmin.reduce(x).astype(float) <= -LARGEST_INTEGER)
    for name in dict.fromkeys(compress(feature_names, is_large)):
        for row, cell in zip(rows, frame[name].tolist(), strict=True):
            if large := next(filter(is_too_large, np.array(cell, object).ravel()), None):
                raise FixableError(
                    f"Column {name!r} has {str(large).strip()[:40]} in row {row}, and integers over 2^53 may be "
                    "rounded. Subtract an offset, or leave it out with --ignore-columns or --id-column.",
                    Fix(ignore_columns=(name,)),
                )


def _plain_columns(frame: pd.DataFrame, rows: Array) -> dict[str, Array | TextColumn]:
    """Those that hold only numbers or only text. Taking many at a time makes wide tables quick."""
    positions = defaultdict(list)
    for position, dtype in enumerate(frame.dtypes):
        positions[dtype].append(position)
    found: dict[str, Array | TextColumn] = {}
    step = max(1, _CELLS_AT_ONCE // max(len(frame), 1))
    for dtype, alike in positions.items():
        for start in range(0, len(alike), step):
            some = frame.iloc[:, alike[start : start + step]]
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                found.update(zip(some.columns.tolist(), some.to_numpy().T, strict=True))
            elif pd.api.types.is_string_dtype(dtype):
                with suppress(pa.ArrowException):  # Objects may be numbers or lists too.
                    for name, cells in zip(some.columns.tolist(), judged_together(some), strict=True):
                        found[name] = TextColumn(name, cells, rows, _NO_NUMBERS)
    return found


def _numbers(name: str, column: pd.Series, rows: Array) -> Array | TextColumn:
    """Text has to wait until the decimal mark of the whole table is known."""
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
        column = column.mask(is_number & ~np.isnan(stored), "0")
        column = column.map(lambda cell: cell if isinstance(cell, str) else as_text(cell))
    return TextColumn(name, column, rows, stored)


def _stacked(name: str, column: pd.Series, rows: Array) -> Array:
    """A column whose cells are lists."""
    missing = column.isna().to_numpy()
    arrays = [_dense(cell) for cell in column[~missing]]
    first = arrays[0]
    for row, array in zip(rows[~missing], arrays, strict=True):
        if array.shape != first.shape or array.dtype.kind not in "biuf":
            raise FixableError(
                f"Column {name!r} must hold lists of numbers of one length, but row {row} has {array.size} "
                f"values of type {array.dtype} and the first has {first.size}. Or use --ignore-columns.",
                Fix(ignore_columns=(name,)),
            )
    if not missing.any():
        return np.stack(arrays)
    out = np.full((len(rows), *first.shape), np.nan, np.promote_types(first.dtype, np.float32))
    out[~missing] = arrays
    return out


def _dense(cell: object) -> Array:
    """Arrow gives nested lists as arrays of arrays."""
    try:
        array = np.asarray(cell)
        if array.dtype == object and array.ndim:
            return np.array([np.nan if part is None else _dense(part) for part in array])
    except ValueError:  # The inner lists differ in length.
        return np.array(None)
    return array


def _read_texts(
    columns: list[TextColumn], frame: pd.DataFrame, usual_mark: str | None, reading: Reading
) -> dict[str, Array]:
    """Columns that show their decimal mark settle it for the rest."""
    unreadable = [column for column in columns if not column.marks]
    if unreadable:
        raise not_numbers(unreadable, frame, reading)
    shown = {column.marks[0] for column in columns if len(column.marks) == 1}
    mark = reading.options.decimal
    if columns:
        reading.applied.add("decimal")
    if mark is None and len(shown) == 1:
        (mark,) = shown
    if "," in shown or mark == ",":
        reading.notes.append("Commas in numbers are read as decimal marks.")
    fallback = None if shown else usual_mark
    return {column.name: column.read(mark, fallback, reading.notes) for column in columns}
