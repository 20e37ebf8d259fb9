"""A table in one file or in several, in any format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.writing.columnar import ColumnarFile
from wiggleroom.cleaning.writing.delimited import DelimitedFile
from wiggleroom.cleaning.writing.json_text import JsonFile
from wiggleroom.cleaning.writing.line_formats import ArffFile, LibsvmFile
from wiggleroom.cleaning.writing.text import TextFile
from wiggleroom.cleaning.writing.workbooks import WorkbookFile
from wiggleroom.data.readers.shards import is_columnar
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import arff, excel, json_files
from wiggleroom.data.tables.formats import format_suffix, is_libsvm, read_table

Cell = TypeVar("Cell")


class TableFile(Protocol[Cell]):
    """A cell is a label as the file holds it."""

    def __len__(self) -> int: ...

    def cell(self, row: int) -> Cell: ...

    def write(self, target: Path, kept: Array, cells: Mapping[int, Cell]) -> None: ...


def write_tables(
    targets: Mapping[Path, Path], label_column: str | None, edit: Edit, reading: Reading, notes: list[str]
) -> None:
    """`targets` says where each shard goes. With no `label_column`, rows are only dropped."""
    first = next(iter(targets))
    if is_columnar(first):
        _write([ColumnarFile(path, label_column) for path in targets], targets, edit, keep_empty=True)
    elif format_suffix(first) in excel.SUFFIXES:
        _write([WorkbookFile(path, label_column, reading, notes) for path in targets], targets, edit)
    else:
        _write([_text_file(path, label_column, reading) for path in targets], targets, edit)


def _text_file(path: Path, label_column: str | None, reading: Reading) -> TextFile:
    table = read_table(path, reading)
    column = 0 if label_column is None else list(table.with_text_names().frame.columns).index(label_column)
    if format_suffix(path) in json_files.SUFFIXES:
        return JsonFile(path, table, column)
    if format_suffix(path) in arff.SUFFIXES:
        return ArffFile(path, column)
    if is_libsvm(path):
        if label_column not in (None, table.usual_label):
            raise InputError(f"The labels are a feature of {path}, which cannot be written back. Convert it to CSV.")
        return LibsvmFile(path)
    return DelimitedFile(path, table, column)


def _write(files: list[TableFile[Cell]], targets: Mapping[Path, Path], edit: Edit, *, keep_empty: bool = False) -> None:
    starts = np.cumsum([0, *map(len, files)]).tolist()
    if starts[-1] != len(edit.kept):
        raise InputError(
            f"The rows of {next(iter(targets))} cannot be told apart in the file: there seem to be {starts[-1]:,}, "
            f"and the audit read {len(edit.kept):,}. Save it again, or take the data from wiggleroom.cleaned."
        )

    def cell_of(row: int) -> Cell:
        shard = int(np.searchsorted(starts, row, "right")) - 1
        return files[shard].cell(row - starts[shard])

    cells = edit.new_cells(cell_of)
    for file, target, start, end in zip(files, targets.values(), starts, starts[1:], strict=False):
        if keep_empty or edit.kept[start:end].any():  # A text with no rows is no table.
            own_cells = {row - start: cell for row, cell in cells.items() if start <= row < end}
            file.write(target, edit.kept[start:end], own_cells)
