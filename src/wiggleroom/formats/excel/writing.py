"""Excel workbooks: one sheet loses rows, and the others stay. What openpyxl would spoil is refused."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.formats.cells import Table
from wiggleroom.formats.edits import NotIntactError

# Beside cells, styles and macros, these are only Excel's own caches and a printer's settings.
_HARMLESS_PARTS = re.compile(
    r".*(\.rels|/)|\[Content_Types\]\.xml|docProps/.*|xl/(theme|tables|printerSettings|persons)/.*"
    r"|xl/(workbook|styles|sharedStrings|calcChain|metadata|vba\w+|worksheets/[^/]+)\.(xml|bin)"
)
_PARTS = {"comments": "comments", "chart": "charts", "media": "pictures", "pivot": "pivot tables"}


class WorkbookFile:
    """It reaches for a sheet's `_cells`, since openpyxl's own ways make every cell up to the farthest."""

    def __init__(self, path: Path, table: Table, position: int) -> None:
        from openpyxl import load_workbook

        self._path = path
        placement = table.placement
        assert placement is not None
        self._labels = table.frame.iloc[:, position]
        self._rows = placement.rows + placement.above + 1  # A sheet counts from 1.
        self._column = placement.columns[position] + 1
        with zipfile.ZipFile(path) as archive:
            lost = [name for name in archive.namelist() if not _HARMLESS_PARTS.fullmatch(name)]
            # Google Sheets gives each sheet a drawing, with nothing in it.
            if lost := [name for name in lost if "drawings/drawing" not in name or b"Anchor" in archive.read(name)]:
                kinds = [kind for word, kind in _PARTS.items() if word in "".join(lost)]
                raise self._cannot_keep(" and ".join(kinds) or f"the part {lost[0]}")
        with warnings.catch_warnings(action="ignore"):
            self._book = load_workbook(path, keep_vba=path.suffix.lower() == ".xlsm", rich_text=True)
        self._sheet = self._book[placement.sheet]
        for sheet in self._book.worksheets:
            for cell in sheet._cells.values():
                if cell.data_type == "f":  # It would lose its saved value, and refer to rows that have moved.
                    raise self._cannot_keep(f"formulas, as in {cell.coordinate} of {sheet.title!r}")

    def _cannot_keep(self, what: str) -> NotIntactError:
        return NotIntactError(f"{self._path.name} has {what}, which would be lost or changed")

    def __len__(self) -> int:
        return len(self._rows)

    def cell(self, row: int) -> object:
        return self._labels.iloc[row]

    def spelt(self, text: str, row: int) -> object:
        return text

    def write(self, target: Path, kept: Array, cells: Mapping[int, object]) -> None:
        for row, value in cells.items():
            cell = self._sheet.cell(int(self._rows[row]), self._column)
            cell.value = value
            if isinstance(value, str):
                cell.data_type = "s"  # Text that begins with "=" is no formula.
        if not kept.all():
            self._remove(self._rows[~kept])
        for sheet in self._book.worksheets:
            for cell in sheet._cells.values():
                if cell.data_type == "n" and cell.value is not None:  # openpyxl would write only 16 digits.
                    cell.value, cell.data_type = repr(cell.value), "n"
        self._book.save(target)

    def _remove(self, rows: Array) -> None:
        from openpyxl.worksheet.cell_range import CellRange

        sheet = self._sheet
        if what := next(self._tied_to_rows(int(rows[0])), None):
            raise self._cannot_keep(what)
        gone = set(rows.tolist())
        before = {row for row, _ in sheet._cells} | set(sheet.row_dimensions)
        after = {row: row - int(np.searchsorted(rows, row)) for row in before - gone}
        sheet._cells = {(after[row], column): cell for (row, column), cell in sheet._cells.items() if row in after}
        for (row, _), cell in sheet._cells.items():
            cell.row = row
            if cell.hyperlink is not None:
                cell.hyperlink.ref = cell.coordinate
        dimensions = {after[row]: dimension for row, dimension in sheet.row_dimensions.items() if row in after}
        sheet.row_dimensions.clear()
        for row, dimension in dimensions.items():
            dimension.index = row
            sheet.row_dimensions[row] = dimension
        for area in (sheet.auto_filter, *sheet.tables.values(), *(table.autoFilter for table in sheet.tables.values())):
            if area is not None and area.ref:
                bounds = CellRange(area.ref)
                bounds.min_row -= int(np.sum(rows < bounds.min_row))
                bounds.max_row -= int(np.sum(rows <= bounds.max_row))
                area.ref = bounds.coord

    def _tied_to_rows(self, first: int) -> Iterator[str]:
        """What openpyxl leaves in place when the rows from `first` on move. A range that spans them all still fits."""
        sheet = self._sheet

        def shifts(area: Any) -> bool:
            return bool(area.max_row >= first and not (area.min_row <= first and area.max_row >= self._rows[-1]))

        yield from (f"merged cells, as {area}" for area in sheet.merged_cells.ranges if area.max_row >= first)
        for rule in (*sheet.conditional_formatting, *sheet.data_validations.dataValidation):
            yield from (f"a rule for the cells {area}" for area in rule.sqref.ranges if shifts(area))
        for owner in (self._book, *self._book.worksheets):
            for name, defined in owner.defined_names.items():
                if re.search(rf"{re.escape(sheet.title)}'?!", defined.value.replace("''", "'")):
                    yield f"the named range {name!r}"
        for other in self._book.worksheets:
            texts = [f"{rule.formula1} {rule.formula2}" for rule in other.data_validations.dataValidation]
            texts += [str(rule.formula) for rules in other.conditional_formatting for rule in rules.rules]
            own = rf"{re.escape(sheet.title)}'?!" + (r"|(?<![!:$\w])\$?[A-Z]+\$\d" if other is sheet else "")
            if any(re.search(own, text) for text in texts):
                yield f"a rule that refers to cells of {sheet.title!r}"
