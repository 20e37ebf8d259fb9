"""Weka's ARFF.

SciPy's reader lacks strings and sparse rows. liac-arff lacks dates, cuts the fractions off an `integer` attribute,
and has had no release since 2020.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom.formats.cells import LABEL_NAMES, LARGEST_INTEGER, Table, is_too_large
from wiggleroom.formats.limits import check_size
from wiggleroom.formats.reading import FileReading
from wiggleroom.formats.text import Change, Span, TextFile, read_text

SUFFIXES = (".arff",)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*+((?:\d++\s++)?(?:{_QUOTED})|[^,'"][^,]*+|)\s*+(,|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


class Attribute(NamedTuple):
    name: str
    is_numeric: bool = False
    categories: tuple[str | None, ...] = ()  # of a nominal one

    @property
    def zero(self) -> str | None:
        """What a sparse row means by leaving it out."""
        return "0" if self.is_numeric else next(iter(self.categories), None)


def read(path: Path, reading: FileReading) -> Table:
    lines = _lines(read_text(path, reading))
    attributes = _header(lines, path)
    body = list(lines)
    if not body:
        raise InputError(f"{path} has a header and no rows.")
    check_size(len(body), [len(attributes)], 24)
    zeros = [attribute.zero for attribute in attributes]
    rows = []
    for number, line in body:
        with _in_line(number, path):
            rows.append(_row(line, zeros))
    cells_by_column = zip(attributes, zip(*rows, strict=True), strict=True)
    frame = pd.concat([_column(attribute, cells, path) for attribute, cells in cells_by_column], axis=1)
    named = [each.name for each in attributes if each.categories and each.name.lower() in LABEL_NAMES]
    return Table(frame, usual_label=(named or [attributes[-1].name])[-1])


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """With their numbers, and without comments."""
    for number, line in enumerate(text.split("\n"), 1):
        before_comment = _BEFORE_COMMENT.match(line) if "%" in line else None
        content = (before_comment[0] if before_comment else line).strip()
        if content:
            yield number, content


@contextmanager
def _in_line(number: int, path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"Line {number} of {path} cannot be read as ARFF: {error}. Mend or remove it.") from error


def _header(lines: Iterator[tuple[int, str]], path: Path) -> list[Attribute]:
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower() == "@data" and attributes:
            return attributes
        if not line.lower().startswith("@relation"):
            with _in_line(number, path):
                attributes.append(_attribute(line))
    raise InputError(f"{path} is damaged, or is not an ARFF file: it has no line @data.")


def _attribute(line: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise ValueError(f"{line[:40]!r} declares no attribute")
    name, kind = _value(match[1]) or "?", match[2]
    if kind.startswith("{") and kind.endswith("}"):
        return Attribute(name, categories=tuple(map(_value, _cells(kind[1:-1]))))
    word = kind.split()[0].lower()
    if word not in (*_NUMERIC, "string", "date"):
        raise ValueError(f"the type {kind[:40]!r} is not numeric, nominal, string or date")
    return Attribute(name, is_numeric=word in _NUMERIC)


def _row(line: str, zeros: list[str | None]) -> list[str | None]:
    if not line.startswith("{"):
        cells = _cells(line)
        if len(cells) == 1 < len(zeros):  # Weka also takes tabs and spaces for commas.
            cells = line.split()
        if len(cells) != len(zeros):
            raise ValueError(f"it has {len(cells)} values for {len(zeros)} attributes")
        return list(map(_value, cells))
    if not line.endswith("}"):
        raise ValueError("its brace is never closed")
    row = list(zeros)
    for cell in filter(None, _cells(line[1:-1])):
        position, *value = cell.split(maxsplit=1)
        if not (value and position.isdecimal() and int(position) < len(row)):
            raise ValueError(f"{cell[:40]!r} is not an attribute's number, from 0 to {len(row) - 1}, and a value")
        row[int(position)] = _value(value[0])
    return row


def _cells(text: str) -> list[str]:
    """Split at the commas outside quotes."""
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.split(",")]
    cells = []
    position = 0
    while match := _CELL.match(text, position):
        cells.append(match[1].strip())
        if not match[2]:
            return cells
        position = match.end()
    raise ValueError("a quote is never closed, or no comma follows it")


def _value(cell: str) -> str | None:
    if cell.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
    return None if cell in ("?", "") else cell


def _column(attribute: Attribute, cells: tuple[str | None, ...], path: Path) -> pd.Series:
    name = attribute.name
    if attribute.is_numeric:
        with suppress(TypeError, ValueError, OverflowError):  # Whole numbers may be ids, which must stay exact.
            return pd.Series(np.array(cells, np.int64), name=name)
        try:
            numbers = np.array(cells, np.float64)
        except ValueError as error:
            raise InputError(f"The attribute {name!r} of {path} is declared as numeric: {error}. Mend it.") from error
        is_rounded = any(is_too_large(cells[row]) for row in np.flatnonzero(np.abs(numbers) >= LARGEST_INTEGER))
        return pd.Series(np.array(cells, object) if is_rounded else numbers, name=name)
    undeclared = set(cells) - {None, *attribute.categories}
    if attribute.categories and undeclared:
        row = next(row for row, cell in enumerate(cells) if cell in undeclared)
        raise InputError(f"Row {row} of {path} has {cells[row]!r}, which {name!r} does not declare. Mend either.")
    return pd.Series(cells, dtype=object, name=name)


class ArffFile(TextFile):
    def __init__(self, path: Path, table: Table, column: int) -> None:
        super().__init__(path)
        lines = self.lines()
        numbered = _lines("\n".join(self.at(line).rstrip("\r\n") for line in lines))
        attributes = _header(numbered, path)
        self.rows = [lines[number - 1] for number, _ in numbered]
        self._column = column
        self._attribute = attributes[column]

    def label_span(self, row: int) -> Span:
        """Where a sparse row leaves its label out, the empty span at which it belongs."""
        line = self.at(self.rows[row])
        offset = self.rows[row].start
        cells = [Span(offset + start, offset + end) for start, end in _cell_spans(line)]
        if not line.lstrip().startswith("{"):
            return cells[self._column]
        place = offset + line.index("{") + 1
        for cell in filter(self.at, cells):
            number, value = self.at(cell).split(maxsplit=1)
            if int(number) == self._column:
                return Span(cell.end - len(value), cell.end)
            if int(number) < self._column:
                place = cell.end
        return Span(place, place)

    def cell(self, row: int) -> str:
        return super().cell(row) or _quoted(self._attribute.zero or "")

    def relabelling(self, row: int, cell: str) -> Change:
        span = self.label_span(row)
        if span.start < span.end:
            return Change(span, cell)
        entry = f"{self._column} {cell}"
        if self.text[span.start - 1] != "{":
            return Change(span, f", {entry}")
        is_empty = self.text[span.start : self.rows[row].end].lstrip().startswith("}")
        return Change(span, entry if is_empty else f"{entry}, ")


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[\w.+-]+", value) else "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def _cell_spans(line: str) -> list[tuple[int, int]]:
    """Where a row's cells stand in its line. Those of a sparse row begin with their attribute's number."""
    before_comment = _BEFORE_COMMENT.match(line)
    content = (before_comment[0] if before_comment else line).rstrip()
    is_sparse = content.lstrip().startswith("{")
    position = content.index("{") + 1 if is_sparse else 0
    cells = _cells(content[position:-1] if is_sparse else content)
    spans = []
    for cell in content.split() if len(cells) == 1 and not is_sparse and cells[0][0] not in "'\"" else cells:
        start = content.index(cell, position)
        position = start + len(cell)
        spans.append((start, position))
    return spans
