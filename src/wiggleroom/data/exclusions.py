"""Which rows --exclude names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.spreadsheet import unguarded
from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import delimited
from wiggleroom.data.tables.text_files import read_text
from wiggleroom.options.reading import ReadingOptions

_RANGES = re.compile(r"\s*\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*\s*")


def excluded_rows(exclude: object, ids: Array) -> Array:
    """`exclude` is one item or several. Each is a row, text such as "3,10-12", or a file or DataFrame of ids."""
    items: Iterable[object] = [exclude]
    if isinstance(exclude, Iterable) and not isinstance(exclude, str | os.PathLike | pd.DataFrame):
        items = exclude
    rows = []
    for item in items:
        rows += _rows_of(item, ids)
    outside = [row for row in rows if not 0 <= row < len(ids)]
    if outside:
        raise InputError(f"--exclude names row {listing(outside)}, but the rows run from 0 to {len(ids) - 1}.")
    return np.array(rows, np.int64)


def _rows_of(item: object, ids: Array) -> list[int]:
    if isinstance(item, pd.DataFrame):
        return _rows_with_ids([str(name) for name in item["id"]], ids, "the table")
    if isinstance(item, Integral) and not isinstance(item, bool):
        return [int(item)]
    if isinstance(item, str) and _RANGES.fullmatch(item):
        return _rows_in_ranges(item, len(ids))
    if isinstance(item, str | os.PathLike) and Path(item).is_file():
        return _rows_with_ids(_ids_in_file(Path(item)), ids, item)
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


def _ids_in_file(path: Path) -> list[str]:
    """The `id` column of a table, or one id on each line."""
    lines = [line.strip() for line in read_text(path, notes=[]).splitlines() if line.strip()]
    if not lines:
        return []
    header = [cell.strip('" ').lower() for cell in re.split(r"[,;\t]", lines[0])]
    if "id" not in header:
        return lines
    if len(lines) == 1:
        return []
    table = delimited.read(path, Reading(ReadingOptions(label_column="id")), may_be_one_column=True)
    frame = table.frame.rename(columns=lambda name: name.strip().lower())
    return [name.strip() for name in frame["id"]]


def _rows_with_ids(names: list[str], ids: Array, where: object) -> list[int]:
    row_of = {name: row for row, name in enumerate(ids)}
    names = [name if name in row_of else unguarded(name) for name in names]
    unknown = [repr(name) for name in names if name not in row_of]
    if unknown:
        raise InputError(
            f"--exclude: {where} lists ids that the data lacks: {listing(unknown, 5)}. Its ids are like {ids[0]!r}."
        )
    return [row_of[name] for name in names]
