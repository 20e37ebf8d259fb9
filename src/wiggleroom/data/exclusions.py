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
from wiggleroom._core.types import Array
from wiggleroom.data.id_lists import IdList, list_in_file, list_in_frame

_RANGES = re.compile(r"\s*\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*\s*")


def excluded_rows(exclude: object, ids: Array) -> Array:
    """`exclude` is one item or several. Each is a row, text such as "3,10-12", or a file or DataFrame of ids."""
    rows = []
    for item in _items(exclude):
        rows += _rows_of(item, ids)
    outside = [row for row in rows if not 0 <= row < len(ids)]
    if outside:
        raise InputError(f"--exclude names row {listing(outside)}, but the rows run from 0 to {len(ids) - 1}.")
    return np.array(rows, np.int64)


def id_lists(exclude: object) -> list[IdList]:
    """Those items that are files or DataFrames of ids."""
    return [listed for listed in map(_id_list, _items(exclude)) if listed is not None]


def _items(exclude: object) -> Iterable[object]:
    if isinstance(exclude, Iterable) and not isinstance(exclude, str | os.PathLike | pd.DataFrame):
        return exclude
    return [exclude]


def _id_list(item: object) -> IdList | None:
    if isinstance(item, pd.DataFrame):
        return list_in_frame(item)
    if isinstance(item, str) and _RANGES.fullmatch(item):
        return None
    return list_in_file(Path(item)) if isinstance(item, str | os.PathLike) and Path(item).is_file() else None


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
