"""CSV and TSV, with whatever separator they were saved.

The sniffers of `csv` and DuckDB split `1,5;2,5;a` at its commas or take a ragged file for one column. Arrow reads
the cells once the separator and the first row are known.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.formats.cells import Dialect, Table
from wiggleroom.formats.headers import TOP_ROWS, find_start, tidied
from wiggleroom.formats.limits import reading_as
from wiggleroom.formats.quoting import QUOTED, plain_width, quotes_enclose_cells
from wiggleroom.formats.reading import FileReading
from wiggleroom.formats.text import Span, TextFile, read_text

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data")
_SEPARATORS = "\t;|, "  # On a tie the earlier wins, since commas and spaces also occur inside cells.
_DECLARATION = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_LINE = re.compile(r".*\n|.+")
_TOP_CHARACTERS = 1 << 24
_TITLE_CHARACTERS = 1 << 17
_FEW_LONG_LINES = 16
_SHORT_ROWS = 1000


class _Top(NamedTuple):
    """The first rows of a text, as one separator splits them."""

    rows: list[list[str]]
    lines_before: list[int]  # for each row, and for the one after the last

    def usual_width(self) -> tuple[int, int]:
        """The usual number of cells, and how many rows have it. On a tie the lower rows win."""
        widths = Counter(len(row) for row in reversed(self.rows) if "".join(row).strip())
        return widths.most_common(1)[0] if widths else (1, 0)


def read(path: Path, reading: FileReading) -> Table:
    """The table's cells, as text."""
    text = read_text(path, reading)
    declared = _DECLARATION.match(text)
    if declared:
        text = "\n" + text[declared.end() :]  # The lines keep their numbers.
    lines = _first_lines(text)
    may_be_one_column = reading.options.labels is not None
    separator = declared[1] if declared else _likeliest_separator(lines, may_be_one_column)
    dialect = Dialect(separator, " " if separator == " " else "")
    aligned = _without_alignment(text) if separator in "\t " and not declared else None
    if aligned is not None:
        reading.note("aligned columns", "Each run of tabs or spaces is read as one separator.")
        text, dialect = aligned
        separator = "\t"
        lines = _first_lines(text)
    quoted = quotes_enclose_cells(text, separator, _usual_width(lines, separator)[0], path, reading)
    top = _top(lines, separator, quoted)
    start = find_start(top.rows, path, reading)

    lines_above = top.lines_before[start.first_sample]
    characters_above = sum(map(len, lines[:lines_above]))
    body = _without_padding(text[characters_above:], separator) if quoted else text[characters_above:]
    if not body.strip():
        raise InputError(f"{path} has a header and no rows.")
    frame = _parse(body, separator, quoted, path, lines_above)
    names = _fitted_header(top.rows[start.row], frame, path, reading) if start.is_header else None
    decimal = None if separator == ";" else "."
    frame, placement = tidied(frame, names, lines_above, reading)
    placement = replace(placement, dialect=dialect, quoted=quoted)
    return Table(frame, start.is_header, decimal, typed=False, placement=placement)


def _first_lines(text: str) -> list[str]:
    """Of very long lines few are enough, as long as they outnumber any titles."""
    count = min(3 * text.count("\n", 0, _TITLE_CHARACTERS) + _FEW_LONG_LINES, 10 * TOP_ROWS)
    return [line[0] for line in islice(_LINE.finditer(text, 0, _TOP_CHARACTERS), count)]


def _without_alignment(text: str) -> tuple[str, Dialect] | None:
    """The text with one tab for each run, if that alone gives every row the same number of cells."""
    if "\t" not in text or '"' in text or len(_tab_counts(text)) == 1:
        return None
    trimmed = "\n".join(line.strip() for line in text.split("\n"))
    for dialect in (Dialect("\t", " \t"), Dialect(" \t", " \t")):
        aligned = re.sub(f"[{dialect.separators}][{dialect.padding}]*", "\t", trimmed)
        if len(_tab_counts(aligned)) == 1:
            return aligned, dialect
    return None


def _tab_counts(text: str) -> set[int]:
    return {line.count("\t") for line in text.split("\n") if line.strip()}


def _top(lines: list[str], separator: str, quoted: bool) -> _Top:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar='"' if quoted else None)
    top = _Top([], [0])
    try:
        for row in islice(reader, TOP_ROWS):
            top.rows.append(row)
            top.lines_before.append(reader.line_num)
    except csv.Error:  # With the wrong separator a long line is one overlong cell.
        return _Top([], [0])
    return top


def _usual_width(lines: list[str], separator: str) -> tuple[int, int]:
    """And how many rows have it. Where a quote joins lines that are all alike without it, the lines count."""
    top = _top(lines, separator, quoted=True)
    is_joined = not top.rows or top.lines_before[-1] > len(top.rows)
    if is_joined and (plain_width(lines, separator) or 1) > 1:
        return _top(lines, separator, quoted=False).usual_width()
    return top.usual_width()


def _likeliest_separator(lines: list[str], may_be_one_column: bool) -> str:
    def score(separator: str) -> float:
        occurs = any(separator in line for line in lines)
        width, agreeing_rows = _usual_width(lines, separator) if occurs else (1, 0)
        if separator == " ":  # Only as a last resort.
            return 0.5 if width > 1 and not may_be_one_column else -1
        return agreeing_rows if width > 1 else 0

    return max(_SEPARATORS, key=score)


def _without_padding(body: str, separator: str) -> str:
    """Leave out spaces that Arrow would take for empty cells, or that would hide an opening quote from it."""
    if separator == " ":
        return re.sub(rf"(?m)(?<![^ \n])({QUOTED})|^ +| +$| (?= )", r"\1", body)
    if f'{separator} "' in body or '\n "' in body:
        return re.sub(rf"(?<![^{re.escape(separator)}\n]) *+({QUOTED})", r"\1", body)
    return body


def _parse(body: str, separator: str, quoted: bool, path: Path, lines_above: int) -> pd.DataFrame:
    width, _ = _top(_first_lines(body), separator, quoted).usual_width()
    is_short = body.count("\n") < min(width, _SHORT_ROWS)
    cells = _split_plainly(body, separator, width) if is_short else None
    if cells is not None:
        return _one_block(cells)
    names = [str(number) for number in range(width)]
    ragged = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
        return "skip"

    with reading_as("a text table", path):
        table = arrow_csv.read_csv(
            pa.BufferReader(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
            arrow_csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if ragged:
            row = ragged[0]
            offset = ("\n" + body).find("\n" + row.text)
            line = lines_above + body.count("\n", 0, offset) + 1
            raise InputError(
                f"Line {line} of {path} has {row.actual_columns} cells, where the others have {width}: "
                f"{row.text[:60]!r}. Mend or remove it."
            )
        return _one_block(_cells_of(table)) if is_short else table.to_pandas()


def _split_plainly(body: str, separator: str, width: int) -> Array | None:
    """None unless there are no quotes and all rows are whole. Arrow's reader takes a long time over each column."""
    lines = [line for line in body.split("\n") if line]
    if '"' in body or any(line.count(separator) != width - 1 for line in lines):
        return None
    return np.array(separator.join(lines).split(separator), object).reshape(len(lines), width)


def _cells_of(table: pa.Table) -> Array:
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return np.asarray(pa.chunked_array(chunks, pa.string()).to_numpy().reshape(table.num_columns, table.num_rows).T)


def _one_block(cells: Array) -> pd.DataFrame:
    """For a short, wide table. pandas would handle each column of Arrow's text on its own, in every operation."""
    return pd.DataFrame(cells, columns=[str(number) for number in range(cells.shape[1])], dtype=object, copy=False)


def _fitted_header(header: list[str], frame: pd.DataFrame, path: Path, reading: FileReading) -> list[str]:
    """A name for each column in use. The header may end in blanks, or lack a name for a first column of row names."""
    names = list(header)
    width = len(frame.columns)
    while len(names) > width and not names[-1].strip():
        names.pop()
    used = width
    while used > len(names) and not frame.iloc[:, used - 1].str.strip().any():
        used -= 1
    if used == len(names):
        return names
    if used == len(names) + 1 and frame.iloc[:, 0].is_unique:
        reading.note("row names", "The header is one cell short, so the first column is taken as row names.")
        return ["", *names]
    raise InputError(
        f"The header of {path} has {len(names)} cells, and its rows have {used}. "
        "Perhaps unquoted cells or decimal commas hold the separator."
    )


class DelimitedFile(TextFile):
    def __init__(self, path: Path, table: Table, column: int) -> None:
        super().__init__(path)
        placement = table.placement
        assert placement is not None and placement.dialect is not None
        self._column = placement.columns[column]
        separators, padding = map(re.escape, placement.dialect)
        skipped = f"[{padding}]*+" if padding else ""
        self._quoted = placement.quoted
        self._separators = placement.dialect.separators
        enclosed, empty = (f"(?: *+{QUOTED})?+", r'|"\s*+"(?!")') if placement.quoted else ("", "")
        cell = rf"{skipped}({enclosed}[^{separators}\r\n]*+)"
        self._cell = re.compile(rf"{cell}[{separators}]?")
        record = re.compile(rf'(?:[^"\r\n]*+|{cell}(?:[{separators}]{cell})*+)(?:\r\n|\r|\n|\Z)')
        blank = re.compile(rf"(?:[\s{separators}]{empty})*+")
        records = (match.span() for match in record.finditer(self.text, self.lines()[placement.above].start))
        filled = (Span(*span) for span in records if not blank.fullmatch(self.text, *span))
        repeats = set(placement.repeats.tolist())
        self.rows = [span for number, span in enumerate(filled) if number not in repeats]

    def spelt(self, text: str, row: int) -> str:
        """In quotes if the cell was, or if it needs them."""
        needs_quotes = self.cell(row).startswith('"') or any(mark in text for mark in f'{self._separators}"\r\n')
        return '"' + text.replace('"', '""') + '"' if self._quoted and needs_quotes else text

    def label_span(self, row: int) -> Span:
        """Without the spaces around it, which may align the columns."""
        cells = list(self._cell.finditer(self.text, *self.rows[row]))
        start, end = cells[self._column].span(1)
        cell = self.text[start:end]
        start += len(cell) - len(cell.lstrip())
        return Span(start, start + len(cell.strip()))
