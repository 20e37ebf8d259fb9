"""Excel workbooks."""

from __future__ import annotations

import warnings
import zipfile
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import check_size, reading_as
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES
from wiggleroom.data.tables.header import LOOKED_AT, find_start, tidied


def read_frame(path: Path, reading: Reading) -> Any:
    """One sheet's cells. Formulas give the values that were saved with them."""
    from openpyxl import load_workbook

    with reading_as("an Excel workbook", path), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        check_size(sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()), [1], 4)
        book = load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write wrong ones.
        sheet = _choose(book.worksheets, path, reading)
        first, has_header = find_start(top := _top(sheet), path, reading)
        rows = list(islice(sheet.iter_rows(values_only=True), first + has_header, None))
    frame = pd.DataFrame(rows, dtype=object).reindex(columns=range(max(map(len, [top[first], *rows]))))
    frame = tidied(frame.astype(object).where(frame.notna(), ""), top[first] if has_header else None, reading)
    frame.attrs["decimal"] = "."
    return frame


def _top(sheet: Any) -> list[list[str]]:
    return [[as_text(cell) for cell in row] for row in islice(sheet.iter_rows(values_only=True), LOOKED_AT)]


def _choose(sheets: list[Any], path: Path, reading: Reading) -> Any:
    options = reading.options
    titles = listing(repr(sheet.title) for sheet in sheets)
    if options.sheet is not None:
        found = [sheet for sheet in sheets if sheet.title == options.sheet]
        if not found:
            raise InputError(f"--sheet {options.sheet}: {path} has the sheets {titles}.")
        return found[0]
    wanted = {reading.label_column.lower()} if reading.label_column else set(LABEL_NAMES)
    tops = {sheet: top for sheet in sheets if any(map(any, top := _top(sheet)))}
    if len(tops) <= 1:
        return next(iter(tops), sheets[0])
    headers = {sheet: top[find_start(top, path, replace(reading, notes=[]))[0]] for sheet, top in tops.items()}
    found = [sheet for sheet, header in headers.items() if wanted & set(map(str.lower, header))]
    if len(found) != 1:
        raise InputError(f"{path} has the sheets {titles}. Choose one with --sheet.")
    reading.notes.append(f"Read the sheet {found[0].title!r}, the only one with a label column.")
    return found[0]
