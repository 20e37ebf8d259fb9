"""Which columns of a table identify its rows, and so are no features."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.labels import as_text
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import find_column, find_columns

_SAVED_INDEX = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|level_0|index|idx|#")
_ID = re.compile(
    r"id|uuid|guid|row|row[ _]?(id|no|number)|no\.?|nr\.?|key|name|path|file|file[ _]?(name|path)|.+[ _.-]id|id[ _.-].+"
)
_CAMEL_CASE_ID = re.compile(r".*[a-z](Id|ID)")


def find_id_columns(frame: pd.DataFrame, taken: list[str], reading: Reading) -> list[str]:
    """The one that --id-column names, then the evident ones that are not `taken`, with a saved index last."""
    if reading.id_column == "none" and "none" not in frame.columns:
        return []
    named = [] if reading.id_column is None else [_named_column(frame, reading.id_column)]
    spoken_for = {*taken, *named, *find_columns(frame, reading.categorical, "--categorical")}
    free = [column for column in frame.columns if column not in spoken_for]
    evident = [column for column in free if _is_evident_id(frame, column)]
    leaves_features = len(evident) < len(free) or bool(reading.categorical)
    if not (evident and leaves_features):
        return named
    reading.notes.append(
        f"Column {listing(map(repr, evident))} looks like an id, and is left out of the features "
        "(--id-column none keeps it)."
    )
    return named + sorted(evident, key=_is_saved_index)


def row_ids(frame: pd.DataFrame, id_columns: list[str]) -> list[str] | None:
    """From the first of these columns in which no id repeats."""
    for name in id_columns:
        if frame[name].is_unique:
            return [cell.strip() if isinstance(cell, str) else as_text(cell) for cell in frame[name].tolist()]
    return None


def _named_column(frame: pd.DataFrame, id_column: str) -> str:
    name = find_column(frame, id_column, "--id-column")
    column = frame[name]
    if not column.is_unique:
        repeated = column[column.duplicated()].iloc[0]
        raise InputError(f"--id-column {name}: the id {as_text(repeated)!r} stands in more than one row.")
    return name


def _is_saved_index(name: str) -> bool:
    return _SAVED_INDEX.fullmatch(name.lower()) is not None


def _is_evident_id(frame: pd.DataFrame, name: str) -> bool:
    """Whole numbers or texts under a name that ids have, or a first column that just counts the rows."""
    has_id_name = _is_saved_index(name) or _ID.fullmatch(name.lower()) or _CAMEL_CASE_ID.fullmatch(name)
    if not has_id_name and name != frame.columns[0]:
        return False
    column = frame[name]
    if not len(column) or not np.isscalar(column.iloc[0]):
        return False
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not has_id_name:
        return len(column) >= 10 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    has_fractions = (numbers % 1 > 0).any() or column.head(99).astype(str).str.fullmatch(r"-?\d+,\d+").any()
    if has_fractions:
        return False
    return name.lower() in ("id", "unnamed: 0") or column.is_unique
