"""Excel workbooks."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Protocol

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import check_size, reading_as
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES
from wiggleroom.data.tables.header import TOP_ROWS, find_start
from wiggleroom.data.tables.table import Table
from wiggleroom.data.tables.tidying import tidied
from wiggleroom.data.unpacking import refuse_bomb

SUFFIXES = (".xlsx", ".xlsm")


class _Sheet(Protocol):
    title: str

    def iter_rows(self, *, values_only: bool) -> Iterator[tuple[object, ...]]: ...


def read(path: Path, reading: Reading) -> Table:
    """One sheet's cells. Formulas give the values that were saved with them."""
    from openpyxl import load_workbook

    with reading_as("an Excel workbook", path), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        unpacked_bytes = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        refuse_bomb(unpacked_bytes, path, "save it as CSV")
        check_size(unpacked_bytes, [1], 4)
        book = load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write wrong ones.
        sheet = _choose_sheet(book.worksheets, path, reading)
        top = _top_rows(sheet)
        start = find_start(top, path, reading)
        rows = list(islice(sheet.iter_rows(values_only=True), start.first_sample, None))
    first_row = top[start.row]
    width = max(map(len, [first_row, *rows]))
    frame = pd.DataFrame([(*row, *[None] * (width - len(row))) for row in rows], columns=range(width), dtype=object)
    frame = frame.astype(object).where(frame.notna(), "")
    frame, placement = tidied(frame, first_row if start.is_header else None, start.first_sample, reading)
    return Table(frame, start.is_header, placement=replace(placement, sheet=sheet.title))


def _top_rows(sheet: _Sheet) -> list[list[str]]:
    rows = islice(sheet.iter_rows(values_only=True), TOP_ROWS)
    return [[as_text(cell) for cell in row] for row in rows]


def _choose_sheet(sheets: list[_Sheet], path: Path, reading: Reading) -> _Sheet:
    """The one asked for, else the only one with cells, else the only one with a label column."""
    titles = listing(repr(sheet.title) for sheet in sheets)
    asked_for = reading.options.sheet
    reading.applied.add("sheet")
    if asked_for is not None:
        for sheet in sheets:
            if sheet.title == asked_for:
                return sheet
        raise InputError(f"--sheet {asked_for}: {path} has the sheets {titles}.")
    tops = {sheet: _top_rows(sheet) for sheet in sheets}
    filled = [sheet for sheet in sheets if any(map(any, tops[sheet]))]
    if len(filled) <= 1:
        return (filled or sheets)[0]
    labelled = [sheet for sheet in filled if _has_label_column(tops[sheet], path, reading)]
    if len(labelled) != 1:
        raise InputError(f"{path} has the sheets {titles}. Choose one with --sheet.")
    reading.notes.append(f"Read the sheet {labelled[0].title!r}, the only one with a label column.")
    return labelled[0]


def _has_label_column(top: list[list[str]], path: Path, reading: Reading) -> bool:
    label_names = (reading.label_column.lower(),) if reading.label_column else LABEL_NAMES
    start = find_start(top, path, replace(reading, notes=[]))
    return any(cell.lower() in label_names for cell in top[start.row])
