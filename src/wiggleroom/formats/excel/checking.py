"""Workbooks, row by row: every sheet's values and styles, and what is hidden, merged or linked."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.formats.edits import require

_STYLE = ("number_format", "font", "fill", "border", "alignment", "protection")
_COUNTED = ("f", "dataValidation", "cfRule", "tablePart", "legacyDrawing", "sparkline", "customSheetView")


def check_workbook(source: Path, target: Path, title: str, gone: Array, decided: Collection[tuple[int, int]]) -> None:
    """The sheet `title` loses the rows `gone`. Its `decided` cells' values are left to the caller. All count from 1."""
    from openpyxl import load_workbook

    require(_embedded(source) == _embedded(target), "the drawings or the macros", source)
    with (
        warnings.catch_warnings(action="ignore"),
        closing(load_workbook(source, read_only=True, data_only=True)) as before,
        closing(load_workbook(target, read_only=True, data_only=True)) as after,
    ):
        require(before.sheetnames == after.sheetnames, "the sheets", source)
        require(set(before.defined_names) == set(after.defined_names), "the named ranges", source)
        styles: dict[object, int] = {}
        for old, new in zip(before.worksheets, after.worksheets, strict=True):
            is_audited = old.title == title
            rows = gone if is_audited else gone[:0]
            is_same = old.sheet_state == new.sheet_state and _outline(old, rows) == _outline(new, gone[:0])
            require(is_same, f"the layout or the rules of the sheet {old.title!r}", source)
            for expected, found in zip_longest(_cells(old, rows, styles), _cells(new, gone[:0], styles)):
                require(expected and found, f"the cells of the sheet {old.title!r}", source)
                cell = expected[0]
                end = -1 if is_audited and (cell.row, cell.column) in decided else None
                require(expected[1:end] == found[1:end], f"the cell {cell.coordinate} in {old.title!r}", source)


def _embedded(path: Path) -> set[int]:
    with zipfile.ZipFile(path) as archive:
        return {
            entry.CRC
            for entry in archive.infolist()
            if entry.filename.endswith("vbaProject.bin")
            or ("drawings/drawing" in entry.filename and b"Anchor" in archive.read(entry))
        }


def _moved(row: int, gone: Array) -> int | None:
    above = int(np.searchsorted(gone, row))
    return None if row in gone[above : above + 1] else row - above


def _cells(sheet: Any, gone: Array, styles: dict[object, int]) -> Iterator[tuple[Any, ...]]:
    """Each filled cell, with the place that it must have afterwards, its style and its value."""
    sheet.reset_dimensions()
    style_of: dict[object, int] = {}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if cells and (row := _moved(number, gone)):
            for cell in cells:
                if cell.value not in (None, ""):
                    if cell.style_array not in style_of:
                        style = tuple(getattr(cell, name) for name in _STYLE)
                        style_of[cell.style_array] = styles.setdefault(style, len(styles))
                    yield cell, row, cell.column, style_of[cell.style_array], (cell.data_type, cell.value)


def _outline(sheet: Any, gone: Array) -> list[tuple[object, ...]]:
    """From the sheet's XML, since openpyxl shows these only with all cells in memory, and some not at all."""
    from openpyxl.utils import range_boundaries

    found: list[tuple[object, ...]] = []
    number = 0
    with sheet._get_source() as file:
        for _, element in iterparse(file):
            tag = element.tag.rpartition("}")[2]
            is_hidden = element.get("hidden") in ("1", "true")
            if tag == "row":
                number = int(element.get("r", number + 1))
                height = element.get("ht") and round(float(element.get("ht", 0)), 6)
                if (is_hidden or height) and (row := _moved(number, gone)):
                    found.append((tag, row, is_hidden, height))
                element.clear()
            elif tag == "col" and is_hidden:
                found.append((tag, element.get("min"), element.get("max")))
            elif tag in ("mergeCell", "hyperlink"):
                left, top, right, bottom = range_boundaries(element.get("ref"))
                if (row := _moved(top, gone)) or tag == "mergeCell":
                    found.append((tag, left, row, right, _moved(bottom, gone)))
            elif tag in _COUNTED:
                found.append((tag,))
    return sorted(found, key=repr)
