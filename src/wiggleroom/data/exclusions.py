"""Which rows --exclude names."""

from __future__ import annotations

import os
import re
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.spreadsheet import unguarded
from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.delimited import decoded, read_frame
from wiggleroom.options.reading import ReadingOptions

_ROWS = re.compile(r"\s*\d+(-\d+)?(\s*,\s*\d+(-\d+)?)*\s*")


def excluded_rows(exclude: Any, ids: Array) -> Array:
    """Each item is a row, text such as "3,10-12", or a file or DataFrame of ids."""
    single = isinstance(exclude, str | os.PathLike | Integral | pd.DataFrame)
    rows: list[int] = []
    for item in [exclude] if single else exclude:
        if isinstance(item, pd.DataFrame):
            rows += _matched([str(name) for name in item["id"]], ids, "the table")
        elif isinstance(item, Integral) and not isinstance(item, bool):
            rows.append(int(item))
        elif isinstance(item, str) and _ROWS.fullmatch(item):
            for part in item.split(","):
                first = int(part.split("-")[0])
                last = int(part.split("-")[-1])
                if last < first:
                    raise InputError(f"--exclude {part.strip()}: the range runs backwards.")
                rows += [*range(first, min(last, len(ids))), last]
        elif isinstance(item, str | os.PathLike) and Path(item).is_file():
            rows += _matched(_listed(Path(item)), ids, item)
        else:
            raise InputError(f"--exclude takes row numbers such as 3,10-12 or a file of ids, and {item!r} is neither.")
    if outside := [row for row in rows if not 0 <= row < len(ids)]:
        raise InputError(f"--exclude names row {listing(outside)}, but the rows run from 0 to {len(ids) - 1}.")
    return np.array(rows, np.int64)


def _listed(path: Path) -> list[str]:
    """The `id` column of a table, or one id on each line."""
    lines = [line.strip() for line in decoded(path, []).splitlines() if line.strip()]
    header = [cell.strip('" ').lower() for cell in re.split(r"[,;\t]", lines[0])] if lines else []
    if "id" not in header:
        return lines
    if len(lines) == 1:
        return []
    frame = read_frame(path, Reading(ReadingOptions(label_column="id")), least_columns=1)
    return [name.strip() for name in frame.rename(columns=lambda name: name.strip().lower())["id"]]


def _matched(names: list[str], ids: Array, where: object) -> list[int]:
    row_of = {name: row for row, name in enumerate(ids)}
    names = [name if name in row_of else unguarded(name) for name in names]
    if unknown := [repr(name) for name in names if name not in row_of]:
        raise InputError(
            f"--exclude: {where} lists ids that the data lacks: {listing(unknown, 5)}. Its ids are like {ids[0]!r}."
        )
    return [row_of[name] for name in names]
