"""A table in one file or in several, in any format."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.cleaning.arrow_edits import whole_table, with_ids_as_column
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.plan import NotIntactError, TableRewrite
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

    def spelt(self, text: str, row: int) -> Cell:
        """A new text as a cell for that row."""

    def write(self, target: Path, kept: Array, cells: Mapping[int, Cell]) -> None: ...


def write_table(rewrite: TableRewrite, targets: Mapping[Path, Path], reading: Reading) -> None:
    edit = rewrite.edit
    shards = {path: targets[path] for path in rewrite.files}
    if not rewrite.paths:
        _write(_opened(list(shards), rewrite.label_column, edit, reading), shards, edit)
        return
    ((source, target),) = shards.items()
    moved = target.with_name(f".moved-{target.name}")  # A file is changed one column at a time.
    (file,) = _opened([source], rewrite.path_column, edit, reading)
    file.write(moved, np.ones(len(file), bool), {row: file.spelt(path, row) for row, path in rewrite.paths.items()})
    _write(_opened([moved], rewrite.label_column, edit, reading), {source: target}, edit)
    moved.unlink()


def _opened(paths: list[Path], column: str | None, edit: Edit, reading: Reading) -> list[TableFile[Any]]:
    if is_columnar(paths[0]):
        tables = list(map(whole_table, paths))
        tables = tables if edit.kept.all() else with_ids_as_column(tables)
        return [ColumnarFile(path, table, column) for path, table in zip(paths, tables, strict=True)]
    if format_suffix(paths[0]) in excel.SUFFIXES:
        return [WorkbookFile(path, column, reading) for path in paths]
    return [_text_file(path, column, reading) for path in paths]


def _text_file(path: Path, label_column: str | None, reading: Reading) -> TextFile:
    table = read_table(path, reading)
    column = 0 if label_column is None else list(table.with_text_names().frame.columns).index(label_column)
    if format_suffix(path) in json_files.SUFFIXES:
        return JsonFile(path, table, column)
    if format_suffix(path) in arff.SUFFIXES:
        return ArffFile(path, column)
    if is_libsvm(path):
        if label_column not in (None, table.usual_label):
            raise NotIntactError(f"the labels are a feature of {path.name}")
        return LibsvmFile(path)
    return DelimitedFile(path, table, column)


def _write(files: list[TableFile[Cell]], targets: Mapping[Path, Path], edit: Edit) -> None:
    starts = np.cumsum([0, *map(len, files)]).tolist()
    if starts[-1] != len(edit.kept):
        raise NotIntactError(f"the rows of {next(iter(targets)).name} cannot be told apart in the file")

    def cell_of(row: int) -> Cell:
        shard = int(np.searchsorted(starts, row, "right")) - 1
        return files[shard].cell(row - starts[shard])

    cells = edit.new_cells(cell_of)
    for file, target, start, end in zip(files, targets.values(), starts, starts[1:], strict=False):
        if isinstance(file, ColumnarFile) or edit.kept[start:end].any():  # A text with no rows is no table.
            own_cells = {row - start: cell for row, cell in cells.items() if start <= row < end}
            file.write(target, edit.kept[start:end], own_cells)


def write_frame(frame: pd.DataFrame, target: Path) -> None:
    if target.suffix.lower() == ".csv":
        frame.to_csv(target, index=False, lineterminator="\r\n")  # Then both of these are quoted within a cell.
        return
    try:
        frame.rename(columns=str).to_parquet(target)
    except pa.ArrowException as error:
        raise InputError(f"Parquet cannot hold this table: {error}. Take it from wiggleroom.cleaned.") from error
