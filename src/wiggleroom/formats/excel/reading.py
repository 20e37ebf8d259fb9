"""Excel workbooks."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Protocol

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.formats.cells import LABEL_NAMES, Table, as_text
from wiggleroom.formats.headers import TOP_ROWS, find_start, tidied
from wiggleroom.formats.limits import check_size, reading_as, refuse_bomb
from wiggleroom.formats.reading import FileReading

SUFFIXES = (".xlsx", ".xlsm")
_FEW_CELLS = 1 << 20
_SPARSEST = 100  # cells for each that is filled


class _Sheet(Protocol):
    title: str

    def iter_rows(self, *, values_only: bool) -> Iterator[tuple[object, ...]]: ...


def read(path: Path, reading: FileReading) -> Table:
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
        rows = list(islice(_rows(sheet), start.first_sample, None))
    while rows and not rows[-1]:
        rows.pop()
    first_row = top[start.row]
    width = max(map(len, [first_row, *rows]))
    _refuse_far_cell(rows, width, start.first_sample, f"The sheet {sheet.title!r} of {path}")
    frame = pd.DataFrame([(*row, *[None] * (width - len(row))) for row in rows], columns=range(width), dtype=object)
    frame = frame.astype(object).where(frame.notna(), "")
    frame, placement = tidied(frame, first_row if start.is_header else None, start.first_sample, reading)
    return Table(frame, start.is_header, placement=replace(placement, sheet=sheet.title))


def with_merged_cells_filled(table: Table) -> Table:
    """A cell that is merged down over several rows has its value only in the first. This gives it to each."""
    from openpyxl import load_workbook
    from openpyxl.utils import range_boundaries

    placement = table.placement
    if placement is None or placement.sheet is None:
        return table
    with (
        warnings.catch_warnings(action="ignore"),
        closing(load_workbook(table.path, read_only=True)) as book,
        book[placement.sheet]._get_source() as file,  # openpyxl gives the ranges only with all cells in memory.
    ):
        areas = re.findall(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z0-9:]+)""", file.read())
    frame = table.frame.copy()
    for left, top, _, bottom in (range_boundaries(area.decode()) for area in areas):
        first, end = placement.rows.searchsorted([top - 1 - placement.above, bottom - placement.above])
        if first < end and left - 1 in placement.columns:
            column = placement.columns.index(left - 1)
            frame.iloc[first:end, column] = frame.iloc[first, column]
    return replace(table, frame=frame)


def _rows(sheet: _Sheet) -> Iterator[tuple[object, ...]]:
    """Each up to its last value: a cell that only has a style is none."""
    for row in sheet.iter_rows(values_only=True):
        end = len(row)
        while end and row[end - 1] is None:
            end -= 1
        yield tuple(row[:end])


def _refuse_far_cell(rows: list[tuple[object, ...]], width: int, above: int, where: str) -> None:
    """One stray cell would make a table of all the empty ones up to it."""
    from openpyxl.utils import get_column_letter

    filled = sum(len(row) - row.count(None) for row in rows)
    if len(rows) * width > max(_FEW_CELLS, _SPARSEST * filled):
        is_tall = len(rows) > _SPARSEST * sum(map(bool, rows))
        far = len(rows) - 1 if is_tall else max(range(len(rows)), key=lambda number: len(rows[number]))
        column = get_column_letter(len(rows[far]))
        cell = f"a cell at {column}{above + far + 1}" if is_tall or len(rows[far]) == width else "a cell in its header"
        raise InputError(f"{where} has {cell}, far from the rest of its table. Delete it, or save the table as CSV.")


def _top_rows(sheet: _Sheet) -> list[list[str]]:
    return [[as_text(cell) for cell in row] for row in islice(_rows(sheet), TOP_ROWS)]


def _choose_sheet(sheets: list[_Sheet], path: Path, reading: FileReading) -> _Sheet:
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
    reading.note("sheet", f"Read the sheet {labelled[0].title!r}, the only one with a label column.")
    return labelled[0]


def _has_label_column(top: list[list[str]], path: Path, reading: FileReading) -> bool:
    label_names = (reading.label_column.lower(),) if reading.label_column else LABEL_NAMES
    start = find_start(top, path, reading.silently())
    return any(cell.lower() in label_names for cell in top[start.row])
