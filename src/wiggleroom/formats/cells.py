"""A table's cells, with what its file says about how to read them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array

MISSING = ("", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "?", "-", "--", ".")  # in lower case
_INTEGER_WITH_ZEROS = re.compile(r"(-?\d+)[.,](?:0{1,2}|0{4,}(?:e\+00)?)")  # "1.000" may be a thousand.
LABEL_NAMES = ("label", "class", "target", "y")
GROUPING_SPACES = " '’\u00a0\u202f\u2009"  # These, and the other decimal mark, may group thousands.
_LONG_NUMBER = re.compile(rf"[+−-]?(\d{{16,}}|\d{{1,3}}([.,{GROUPING_SPACES}])\d{{3}}(?:\2\d{{3}}){{4,}})([.,]\d*)?")
LARGEST_INTEGER = 1 << 53  # Above it, a float no longer holds every integer.


def as_text(value: object) -> str:
    """One cell as text, with 1.0 as "1" and a missing value as ""."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        text = value.strip()
        whole = _INTEGER_WITH_ZEROS.fullmatch(text)
        return whole[1] if whole else text
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def is_too_large(cell: object) -> bool:
    """Whether it is an integer past the limit. With decimals it may be a float written in full, which loses nothing."""
    if isinstance(cell, Integral):
        return abs(int(cell)) > LARGEST_INTEGER
    found = _LONG_NUMBER.fullmatch(str(cell).strip()) if isinstance(cell, str | Decimal) else None
    if found is None:
        return False
    whole = Decimal(re.sub(r"\D", "", found[1]))
    return whole > LARGEST_INTEGER and not (found[3] and whole == Decimal(float(whole)))


class Untyped(NamedTuple):
    """Labels from a format such as CSV, which does not say whether a cell is text or a number."""

    cells: object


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
    class_names: Mapping[str, list[str]] = field(default_factory=dict)  # of the columns that hold classes' numbers
    image_columns: tuple[str, ...] = ()  # A cell is the bytes of a file, or a struct of bytes and path.
    path: Path | None = None  # its file, or the folder of its shards
    placement: Placement | None = None

    def labels(self, column: str) -> object:
        """A column of labels, marked if its format has no types."""
        return self.frame[column] if self.typed else Untyped(self.frame[column])

    def position_of(self, column: str) -> int:
        """By the name that `with_text_names` gives it."""
        return list(self.with_text_names().frame.columns).index(column)

    def with_text_names(self) -> Table:
        """The table with its columns named by distinct texts."""
        names = [as_text(name) or f"Unnamed: {number}" for number, name in enumerate(self.frame.columns)]
        index = pd.Index(names)
        repeated = sorted(set(index[index.duplicated()]))
        if repeated:
            raise InputError(f"The table has more than one column named {listing(map(repr, repeated))}. Rename them.")
        return replace(self, frame=self.frame.set_axis(names, axis=1))
