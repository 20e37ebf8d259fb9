"""Which rows --exclude names: numbers, ranges, or lists of ids as `clean` writes them and people edit them."""

from __future__ import annotations

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.spreadsheet import unguarded
from wiggleroom._core.types import Array
from wiggleroom.data.labels import label_text
from wiggleroom.formats.cells import as_text
from wiggleroom.formats.limits import reading_as
from wiggleroom.formats.text import exact_text
from wiggleroom.options.command_line import items_of

_RANGES = re.compile(r"\s*\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*\s*")
RECORD_KEY = "listed_samples"  # In a DataFrame's attrs: the JSON text of what identifies the listed samples.
_SEPARATORS = "\t;,"


def excluded_rows(exclude: object, ids: Array) -> Array:
    """`exclude` is one item or several. Each is a row, text such as "3,10-12", or a file or DataFrame of ids."""
    rows = []
    for item in items_of(exclude):
        rows += _rows_of(item, ids)
    outside = [row for row in rows if not 0 <= row < len(ids)]
    if outside:
        raise InputError(f"--exclude names row {listing(outside)}, but the rows run from 0 to {len(ids) - 1}.")
    return np.array(rows, np.int64)


def id_lists(exclude: object) -> list[IdList]:
    """Those items that are files or DataFrames of ids."""
    return [listed for listed in map(_id_list, items_of(exclude)) if listed is not None]


def _id_list(item: object) -> IdList | None:
    if isinstance(item, pd.DataFrame):
        return _list_in_frame(item)
    if isinstance(item, str) and _RANGES.fullmatch(item):
        return None
    return _list_in_file(Path(item)) if isinstance(item, str | os.PathLike) and Path(item).is_file() else None


def _rows_of(item: object, ids: Array) -> list[int]:
    if isinstance(item, Integral) and not isinstance(item, bool):
        return [int(item)]
    if isinstance(item, str) and _RANGES.fullmatch(item):
        return _rows_in_ranges(item, len(ids))
    if (listed := _id_list(item)) is not None:
        return listed.rows(ids)
    raise InputError(f"--exclude takes row numbers such as 3,10-12 or a file of ids, and {item!r} is neither.")


def _rows_in_ranges(text: str, row_count: int) -> list[int]:
    """Of a range that runs past the data only the end is kept, for the message."""
    rows = []
    for part in text.split(","):
        ends = part.split("-")
        first = int(ends[0])
        last = int(ends[-1])
        if last < first:
            raise InputError(f"--exclude {part.strip()}: the range runs backwards.")
        rows += [*range(first, min(last, row_count)), last]
    return rows


class Listed(NamedTuple):
    """One line of a list. What it leaves open is ""."""

    id: str
    row: str = ""  # the column `index`
    label: str = ""


@dataclass(frozen=True)
class IdList:
    lines: list[Listed]
    path: Path | None = None  # None for a DataFrame
    record: str | None = None  # a DataFrame's; that of a file lies beside it

    @property
    def name(self) -> str:
        return "the table" if self.path is None else str(self.path)

    def rows(self, ids: Array) -> list[int]:
        """The row of each line. An id that fits none exactly may differ in the spaces around it and its line ends."""
        row_of = {name: row for row, name in enumerate(ids)}
        names = [self._spelling(line.id, row_of) for line in self.lines]
        if any(name not in row_of for name in names):
            alike = defaultdict(list)
            for name in row_of:
                alike[_loosely(name)].append(name)
            names = [
                found[0] if name not in row_of and len(found := alike[_loosely(name)]) == 1 else name for name in names
            ]
        unknown = [repr(name) for name in names if name not in row_of]
        if unknown:
            raise InputError(
                f"--exclude: {self.name} lists ids that the data lacks: {listing(unknown, 5)}. "
                f"Its ids are like {ids[0]!r}."
            )
        return [row_of[name] for name in names]

    def _spelling(self, name: str, row_of: dict[str, int]) -> str:
        """`clean` guards the ids in a file against being taken for formulas. Others may not."""
        spellings = (name, unguarded(name)) if self.path is None else (unguarded(name), name)
        return next((spelling for spelling in spellings if spelling in row_of), unguarded(name))


def record_path(path: Path) -> Path:
    """The file beside a drop list that identifies the listed samples."""
    return path.with_name(f"{path.name}.check")


def _list_in_frame(frame: pd.DataFrame) -> IdList:
    if "id" not in frame.columns:
        raise InputError(f"exclude: the table needs a column 'id', and has {listing(frame.columns)}.")
    known = frame[[name for name in ("id", "index", "label") if name in frame.columns]]
    rows = ([cell if isinstance(cell, str) else as_text(cell) for cell in row] for row in known.to_numpy(object))
    return IdList(_lines(list(known.columns), rows), record=frame.attrs.get(RECORD_KEY))


def _list_in_file(path: Path) -> IdList:
    """A table with the column `id`, or one id on each line."""
    text = exact_text(path).text.lstrip("\ufeff\r\n").rstrip("\0\x1a")  # An id may hold a carriage return.
    lines = [line for line in _one_line_end(text).split("\n") if line.strip()]
    first = lines[0] if lines else ""
    separator = max(_SEPARATORS, key=first.count)
    header = [cell.strip('" ').lower() for cell in first.split(separator)]
    if "id" not in header:
        return IdList([Listed(line) for line in lines], path)
    with reading_as("a list of ids", path):
        file = io.StringIO(text, newline="")
        rows = csv.reader(file, delimiter=separator, skipinitialspace=f"{separator} " in first, strict=True)
        return IdList(_lines(header, [row for row in rows if "".join(row).strip()][1:]), path)


def _lines(header: list[str], rows: Iterable[Sequence[str]]) -> list[Listed]:
    records = (dict(zip(header, row, strict=False)) for row in rows)
    return [
        Listed(cells.get("id", ""), as_text(cells.get("index")), label_text(unguarded(cells.get("label", ""))))
        for cells in records
    ]


def _one_line_end(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _loosely(name: str) -> str:
    return _one_line_end(name).strip()
