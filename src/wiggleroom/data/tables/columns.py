"""Finds the columns that options name, and the column of labels."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.table import Table

LABEL_NAMES = ("label", "class", "target", "y")
_WORD = r"\D*[^\W\d]\D*|[^\W\d].*"  # letters and no digit, or a letter first


def find_column(frame: pd.DataFrame, name: str, option: str) -> str:
    """A column by its name, in any letter case, or by its position."""
    columns = list(frame.columns)
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if re.fullmatch(r"-?\d+", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    raise InputError(f"{option} {name}: there is no such column. The columns are {listing(columns, 20)}.")


def find_columns(frame: pd.DataFrame, names: Sequence[str], option: str) -> list[str]:
    """Each name is that of a column, or several with commas between them."""
    found = []
    for name in names:
        parts = [name] if name in frame.columns else name.split(",")
        found += [find_column(frame, part, option) for part in parts]
    return found


def find_label_column(table: Table, reading: Reading) -> str:
    frame = table.frame
    if reading.label_column is not None:
        return find_column(frame, reading.label_column, "--label-column")
    found = [column for column in frame.columns if column.lower() in LABEL_NAMES]
    if len(found) > 1 and "x" in map(str.lower, frame.columns):
        found = [column for column in found if column.lower() != "y"]  # x and y are coordinates.
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"Any of the columns {listing(found)} could hold the labels. Choose with --label-column.")
    if not table.has_header:
        return _only_text_column(frame, reading)
    raise InputError(
        f"No column is named {listing(LABEL_NAMES)}. Say which holds the labels with --label-column. "
        f"The columns are {listing(frame.columns, 20)}."
    )


def _only_text_column(frame: pd.DataFrame, reading: Reading) -> str:
    found = [column for column in frame.columns if frame[column].str.fullmatch(_WORD).all()]
    if len(found) == 1 and frame[found[0]].nunique() < len(frame):
        reading.notes.append(f"The table has no header. Its only text column, number {found[0]}, holds the labels.")
        return found[0]
    raise InputError(
        f"The table has no header, and its columns are numbered {listing(frame.columns, 12)}. Say which "
        "holds the labels with --label-column, for example --label-column=-1 for the last."
    )
