"""Excel workbooks: one sheet loses rows, and the others stay."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.formats import read_table


class WorkbookFile:
    def __init__(self, path: Path, label_column: str | None, reading: Reading, notes: list[str]) -> None:
        from openpyxl import load_workbook

        table = read_table(path, reading).with_text_names()
        placement = table.placement
        assert placement is not None
        position = 0 if label_column is None else list(table.frame.columns).index(label_column)
        self._labels = table.frame.iloc[:, position]
        self._rows = placement.rows + placement.above + 1  # A sheet counts from 1.
        self._column = placement.columns[position] + 1
        with warnings.catch_warnings(action="ignore"):
            self._book = load_workbook(path, keep_vba=path.suffix.lower() == ".xlsm", rich_text=True)
            self._sheet = self._book[placement.sheet]
            formulas = [cell for row in self._sheet.iter_rows() for cell in row if cell.data_type == "f"]
            if formulas:  # They would refer to the wrong rows, and lose their saved values.
                values = load_workbook(path, data_only=True)[placement.sheet]
                for cell in formulas:
                    self._set(cell.row, cell.column, values[cell.coordinate].value)
                notes.append(f"The formulas of the sheet {placement.sheet!r} are replaced by their values.")
        notes.append(
            f"Check any charts in {path.name}, and formulas that refer to {placement.sheet!r}: rows have moved."
        )

    def __len__(self) -> int:
        return len(self._rows)

    def cell(self, row: int) -> object:
        return self._labels.iloc[row]

    def write(self, target: Path, kept: Array, cells: Mapping[int, object]) -> None:
        for row, cell in cells.items():
            self._set(int(self._rows[row]), self._column, cell)
        if not kept.all():
            self._remove(self._rows[~kept])
        self._book.save(target)

    def _set(self, row: int, column: int, value: object) -> None:
        cell = self._sheet.cell(row, column)
        cell.value = value
        if isinstance(value, str):
            cell.data_type = "s"  # Text that begins with "=" is no formula.

    def _remove(self, rows: Array) -> None:
        """In one pass, since `delete_rows` moves all that is below each time."""
        from openpyxl.worksheet.cell_range import CellRange

        sheet = self._sheet
        last, width = sheet.max_row, sheet.max_column
        for gone, (row, following) in enumerate(zip(rows.tolist(), [*rows[1:].tolist(), last + 1], strict=True), 1):
            if row + 1 < following:
                sheet.move_range(CellRange(None, 1, row + 1, width, following - 1), rows=-gone)
        sheet.delete_rows(last - len(rows) + 1, len(rows))
        for cells in sheet.iter_rows():
            for cell in cells:
                if cell.hyperlink is not None:
                    cell.hyperlink.ref = cell.coordinate
        for area in (sheet.auto_filter, *sheet.tables.values(), *(table.autoFilter for table in sheet.tables.values())):
            if area is not None and area.ref:
                bounds = CellRange(area.ref)
                bounds.min_row -= int(np.sum(rows < bounds.min_row))
                bounds.max_row -= int(np.sum(rows <= bounds.max_row))
                area.ref = bounds.coord
