"""Finds the columns that options name, and the column of labels."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.label_column import LABEL_NAMES, guess_label_column
from wiggleroom.data.tables.table import Table

__all__ = ["LABEL_NAMES", "find_column", "find_columns", "find_label_column", "has_column"]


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


def has_column(frame: pd.DataFrame, name: str) -> bool:
    try:
        find_column(frame, name, "")
    except InputError:
        return False
    return True


def find_label_column(table: Table, reading: Reading) -> str:
    if reading.label_column is not None:
        reading.applied.add("label_column")
        return find_column(table.frame, reading.label_column, "--label-column")
    return guess_label_column(table, reading)
