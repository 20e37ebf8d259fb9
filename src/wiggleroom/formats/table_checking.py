"""A table in any format: every cell as it was, but for the decided ones, and all that stands around the rows."""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wiggleroom._core.types import Array
from wiggleroom.formats import json_tables
from wiggleroom.formats.cells import as_text
from wiggleroom.formats.columnar.checking import check_columnar, check_rows
from wiggleroom.formats.columnar.reading import column_number, is_columnar, read_columnar
from wiggleroom.formats.edits import TableRewrite, reading_back, require
from wiggleroom.formats.excel.checking import check_workbook
from wiggleroom.formats.limits import format_suffix
from wiggleroom.formats.reading import FileReading
from wiggleroom.formats.tables import read_table
from wiggleroom.formats.text import exact_text

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_JSON_WORD = re.compile(r"[^\s,:{}\[\]]+")
_Cells = list[list[object]]  # of the decided columns


def check_table(rewrite: TableRewrite, targets: Mapping[Path, Path], reading: FileReading) -> None:
    edit = rewrite.edit
    changes = {rewrite.label_column: edit.relabels, rewrite.path_column: rewrite.paths}
    decided = {name: rows for name, rows in changes.items() if name is not None and rows}
    before: _Cells = [[] for _ in decided]
    after: _Cells = [[] for _ in decided]
    start = 0
    for source in rewrite.files:
        with reading_back(source):
            check = _check_columnar if is_columnar(source) else _check_cells
            count, *sides = check(source, targets[source], edit.kept, start, decided, reading)
        for whole, part in zip((*before, *after), (*sides[0], *sides[1]), strict=True):
            whole += part
        start += count
    for name, old, new in zip(decided, before, after, strict=True):
        spellings = {(label, _spelling(cell)) for label, cell in zip(edit.labels, old, strict=True)}
        for row, cell in zip(np.flatnonzero(edit.kept).tolist(), new, strict=True):
            if row not in decided[name]:
                is_right = _is_same(old[row], cell)
            elif name == rewrite.label_column:  # It must be spelt as the source spells that class somewhere.
                is_right = (edit.relabels[row], _spelling(cell)) in spellings
            else:
                is_right = _spelling(cell) == _spelling(rewrite.paths[row])
            require(is_right, f"row {row} in the column {name!r}", rewrite.files[0])


def _spelling(cell: object) -> tuple[bool, str]:
    """The spaces around a label align the columns."""
    return (True, cell.strip()) if isinstance(cell, str) else (False, as_text(cell))


def _is_same(old: object, new: object) -> bool:
    """NaN is itself. A JSON column that had huge numbers is read as digits, and may have lost them."""
    if pd.api.types.is_scalar(old) and pd.isna(old):
        return bool(pd.isna(new) is True)
    return bool(old == new or repr(old) == repr(new) or (not isinstance(new, str) and old == as_text(new) != ""))


def _check_columnar(
    source: Path, target: Path, kept: Array, start: int, decided: Mapping[str, Mapping[int, str]], reading: FileReading
) -> tuple[int, _Cells, _Cells]:
    table = read_columnar(source)
    count, numbers = table.num_rows, [column_number(table, name) for name in decided]
    del table
    return count, *check_columnar(source, target, kept[start : start + count], start, numbers)


def _check_cells(
    source: Path, target: Path, kept: Array, start: int, decided: Mapping[str, Mapping[int, str]], reading: FileReading
) -> tuple[int, _Cells, _Cells]:
    table = read_table(source, reading).with_text_names()
    before, placement = table.frame, table.placement
    kept = kept[start : start + len(before)]
    if not kept.any():  # A text with no rows is no table.
        require(not target.exists(), "the number of rows", source)
        return len(kept), [before[name].tolist() for name in decided], [[] for _ in decided]
    changed = {name: [row - start for row in rows if 0 <= row - start < len(kept)] for name, rows in decided.items()}
    table = read_table(target, reading).with_text_names()
    after = table.frame
    if placement and table.placement and placement.quoted != table.placement.quoted:
        # The quotes that are left look like quoting, or the reverse. That they are the same shows in the lines.
        before, after = (frame.replace('"', "", regex=True) for frame in (before, after))
    require(len(after) == kept.sum(), "the number of rows", source)
    require(set(after.columns) <= set(before.columns), "the columns", source)
    require(isinstance(before.index, pd.RangeIndex) or before.index[kept].equals(after.index), "the index", source)
    for name in before.columns.difference(list(decided), sort=False):
        old = before[name].array[kept]
        if name not in after:  # In a format that leaves out what is empty, only dropped rows had this column.
            is_same = all(cell is None or cell != cell or cell in ("", 0) for cell in old)
        else:
            is_same = old.equals(after[name].array) or all(map(_is_same, old, after[name]))
        require(is_same, f"the column {name!r}", source)
    old_cells, new_cells = ([frame[name].tolist() for name in decided] for frame in (before, after))
    del table, after
    if placement is not None and placement.sheet is not None:
        rows = placement.rows + placement.above + 1
        column_of = dict(zip(before.columns, placement.columns, strict=True))
        cells = {(int(rows[row]), column_of[name] + 1) for name, its_rows in changed.items() for row in its_rows}
        check_workbook(source, target, placement.sheet, rows[~kept], cells)
    else:
        _check_text(source, target, before, kept, sorted({row for rows in changed.values() for row in rows}))
    return len(kept), old_cells, new_cells


def _check_text(source: Path, target: Path, frame: pd.DataFrame, kept: Array, changed: Sequence[int]) -> None:
    """What the cells do not show: titles, comments, other keys, and how the numbers are spelt."""
    (before, *encoding), (after, *new_encoding) = map(exact_text, (source, target))
    require(encoding == new_encoding or (encoding[0] == "cp1252" and after.isascii()), "the encoding", source)
    if format_suffix(source) in json_tables.SUFFIXES:
        words = {word[0] for word in _JSON_WORD.finditer(before)}
        new_words = {word[0] for word in _JSON_WORD.finditer(after) if word[0] not in words}
        require(len(new_words) <= len(changed), "the text", source)
        old_keys, new_keys = (_other_keys(text, frame, len(kept), int(kept.sum())) for text in (before, after))
        require(old_keys == new_keys, "the other keys", source)
        return
    lines = Counter(hash(line[0].rstrip("\0\x1a")) for line in _LINE.finditer(before.lstrip("\ufeff")))
    lines.subtract(hash(line[0].rstrip("\0\x1a")) for line in _LINE.finditer(after.lstrip("\ufeff")))
    del lines[hash("")]
    rows = frame.iloc[[*np.flatnonzero(~kept), *changed]].select_dtypes(exclude="number").to_numpy(object)
    most_lost = len(rows) + sum(cell.count("\n") for cell in rows.flat if isinstance(cell, str))
    tallest = max((cell.count("\n") for cell in rows.flat if isinstance(cell, str)), default=0) + 1
    is_same = (+lines).total() <= most_lost and (-lines).total() <= len(changed) * tallest + most_lost - len(rows)
    require(is_same and before.startswith("\ufeff") == after.startswith("\ufeff"), "the text around the cells", source)


def _other_keys(text: str, frame: pd.DataFrame, *counts: int) -> dict[str, str]:
    """The members of a JSON document that are no row or column, and do not have one entry for each row."""
    text = text.lstrip("\ufeff \t\r\n")
    document, end = json.JSONDecoder().raw_decode(text) if text.startswith("{") else ({}, 0)
    if text[end:].strip("\0\x1a \t\r\n"):
        return {}
    return {
        key: repr(value)
        for key, value in document.items()
        if key not in frame.columns
        and key not in frame.index
        and not (isinstance(value, list) and len(value) in counts)
    }


def check_frame(frame: pd.DataFrame, target: Path) -> None:
    """A table that was written in another format than its own."""
    with reading_back(target):
        if target.suffix.lower() == ".parquet":
            expected, found = pa.Table.from_pandas(frame.rename(columns=str)), pq.read_table(target)
            require(expected.shape == found.shape, "the shape", target)
            require(expected.schema.pandas_metadata == found.schema.pandas_metadata, "the types", target)
            check_rows(expected, found.cast(expected.schema), np.ones(len(frame), bool), target)
            return
        with target.open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            require(next(rows) == list(map(str, frame.columns)), "the columns", target)
            for cells, texts in zip_longest(frame.itertuples(index=False), rows, fillvalue=()):
                require(list(map(str, cells)) == texts, "the cells", target)
