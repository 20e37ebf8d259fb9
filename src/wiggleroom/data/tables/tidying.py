"""Clears a hand-made table of what is not data."""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.table import Placement


def tidied(
    frame: pd.DataFrame, header: list[str] | None, above: int, reading: Reading
) -> tuple[pd.DataFrame, Placement]:
    """Name the columns, and drop blank rows, blank unnamed columns and repeats of the header."""
    blank = frame.apply(lambda column: _stripped(column) == "").to_numpy(bool).reshape(frame.shape)
    width = len(frame.columns)
    padded_header = [name.strip() for name in header or []] + [""] * width
    kept = [number for number in range(width) if padded_header[number] or not blank[:, number].all()]
    frame = frame.iloc[:, kept]
    unwanted_rows = np.asarray(blank.all(axis=1))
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
    return frame.iloc[rows].reset_index(drop=True).set_axis(names, axis=1), placement


def _stripped(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip()


def _repeats_of(names: list[str], frame: pd.DataFrame) -> list[int]:
    if not names:
        return []
    candidates = frame.index[_stripped(frame.iloc[:, -1]) == names[-1]]
    return [row for row in candidates if [str(cell).strip() for cell in frame.iloc[row]] == names]
