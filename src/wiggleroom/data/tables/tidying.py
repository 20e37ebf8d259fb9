"""Clears a hand-made table of what is not data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.table import Placement


def tidied(
    frame: pd.DataFrame, header: list[str] | None, above: int, reading: Reading
) -> tuple[pd.DataFrame, Placement]:
    """Name the columns, and drop blank rows, blank unnamed columns and repeats of the header."""
    width = len(frame.columns)
    padded_header = [name.strip() for name in header or []] + [""] * width
    unnamed = np.flatnonzero([not name for name in padded_header[:width]])
    blank_columns = _all_blank(unnamed, len(frame), lambda columns, rows: frame.iloc[rows, columns].to_numpy(object).T)
    kept = np.delete(np.arange(width), blank_columns).tolist()
    if len(blank_columns):
        frame = frame.iloc[:, kept]
    unwanted_rows = np.zeros(len(frame), bool)
    blank_rows = _all_blank(np.arange(len(frame)), len(kept), lambda *both: frame.iloc[both].to_numpy(object))
    unwanted_rows[blank_rows] = True
    filled_rows = np.flatnonzero(~unwanted_rows)
    repeats = []
    if header is None:
        names = [str(number) for number in range(len(kept))]
    else:
        names = [padded_header[number] for number in kept]
        repeats = _repeats_of(names, frame)
        if repeats:
            unwanted_rows[repeats] = True
            reading.notes.append(f"Skipped {counted(len(repeats), 'repeat')} of the header.")
    rows = np.flatnonzero(~unwanted_rows)
    placement = Placement(above, rows, kept, np.flatnonzero(np.isin(filled_rows, repeats)))
    if len(rows) < len(frame):
        frame = frame.iloc[rows].reset_index(drop=True)
    return frame.set_axis(names, axis=1), placement


def _all_blank(lines: Array, length: int, cells_of: Callable[[Array, slice], Array]) -> Array:
    """Those of some rows, or columns, that are blank. Most are ruled out by their first cells, so few are looked at."""
    is_blank = np.frompyfunc(lambda cell: isinstance(cell, str) and not cell.strip(), 1, 1)
    start = 0
    while len(lines) and start < length:
        stop = 2 * start + 1
        lines = lines[is_blank(cells_of(lines, slice(start, stop))).astype(bool).all(axis=1)]
        start = stop
    return lines


def _stripped(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip()


def _repeats_of(names: list[str], frame: pd.DataFrame) -> list[int]:
    if not names:
        return []
    candidates = frame.index[_stripped(frame.iloc[:, -1]) == names[-1]]
    return [row for row in candidates if [str(cell).strip() for cell in frame.iloc[row]] == names]
