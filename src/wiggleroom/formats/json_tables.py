"""JSON Lines, and the ways that one JSON document can hold a table.

pandas' reader rounds long ids in a column with gaps, and drops one of two equal keys in silence.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.formats.cells import LABEL_NAMES, LARGEST_INTEGER, Table
from wiggleroom.formats.limits import check_size, reading_as
from wiggleroom.formats.reading import FileReading
from wiggleroom.formats.text import Span, TextFile, read_text

SUFFIXES = (".json", ".jsonl", ".ndjson")
_MOST_NESTING = 32
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')
_SPACE = re.compile(r"\s*")
_Record = dict[str, object]
_BETWEEN = re.compile(r"[\s,:]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n|\r|\n)?")
_DECODER = json.JSONDecoder()


def read(path: Path, reading: FileReading) -> Table:
    text = read_text(path, reading)
    _check_nesting(text, path)
    with reading_as("a JSON table", path):
        values = _values(text)
        if _is_line_by_line(values, path):
            return _from_rows(values, path)
        (document,) = values
        if isinstance(document, dict):
            return _from_object(document, path, reading)
        return _from_rows(document if isinstance(document, list) else values, path)


def _is_line_by_line(values: Sequence[object], path: Path) -> bool:
    """Whether the file's values are its rows, and not one document."""
    return len(values) != 1 or (isinstance(values[0], dict) and ".json" not in path.suffixes)


def _check_nesting(text: str, path: Path) -> None:
    brackets = np.frombuffer(_ALL_BUT_BRACKETS.sub("", text).encode(), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    depth = steps.cumsum(dtype=np.int32).max(initial=0)
    if depth > _MOST_NESTING:
        raise InputError(
            f"{path} is nested {depth:,} levels deep, and the limit is {_MOST_NESTING}. Save flat records."
        )


def _values(text: str) -> list[object]:
    """One value, or several in a row."""
    decoder = json.JSONDecoder(object_pairs_hook=_record)
    values: list[object] = []
    position = 0
    while True:
        space = _SPACE.match(text, position)
        assert space is not None
        if space.end() == len(text):
            return values
        value, position = decoder.raw_decode(text, space.end())
        values.append(value)


def _record(pairs: list[tuple[str, object]]) -> _Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} more than once")
    return record


def _are_records(value: object) -> TypeGuard[list[_Record]]:
    return isinstance(value, list) and len(value) > 0 and all(isinstance(row, dict) for row in value)


def _from_rows(rows: Sequence[object], path: Path) -> Table:
    """Each row is an object, a list of cells, or one cell."""
    if not rows:
        raise InputError(f"{path} is empty: it has no rows.")
    if _are_records(rows):
        names = dict.fromkeys(name for row in rows for name in row)
        check_size(len(rows), [len(names)], 16)
        return Table(pd.DataFrame({name: _column([row.get(name) for row in rows]) for name in names}))
    lists = [row if isinstance(row, list) else [row] for row in rows]
    for number, row in enumerate(rows):
        if isinstance(row, dict) != isinstance(rows[0], dict) or len(lists[number]) != len(lists[0]):
            raise InputError(f"Row {number} of {path} is not of the same form as the first. Mend or remove it.")
    columns = {str(number): _column(cells) for number, cells in enumerate(zip(*lists, strict=True))}
    return Table(pd.DataFrame(columns), has_header=False)


def _from_object(document: _Record, path: Path, reading: FileReading) -> Table:
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if {"columns", "data"} <= lists.keys():  # pandas' orient "split"
        frame = _from_rows(lists["data"], path).frame.set_axis(lists["columns"], axis=1)
        return Table(frame.set_axis(pd.Index(lists["index"], dtype=object)) if "index" in lists else frame)
    schema = document.get("schema")
    if isinstance(schema, dict) and "data" in lists:  # pandas' orient "table"
        return replace(_from_rows(lists["data"], path), index_columns=tuple(schema.get("primaryKey", ())))
    wrapping = [key for key, value in lists.items() if _are_records(value)]
    if len(wrapping) > 1:
        raise InputError(f"{path} has records under each of the keys {listing(wrapping)}. Save each as its own file.")
    if wrapping:
        others = [key for key in document if key not in wrapping]
        left_out = f", and left out {listing(map(repr, others))}" if others else ""
        reading.note("records key", f"Read the records under the key {wrapping[0]!r}{left_out}.")
        return _from_rows(lists[wrapping[0]], path)
    if len(lists) == len(document) and len(set(map(len, lists.values()))) == 1:
        return Table(pd.DataFrame({name: _column(cells) for name, cells in lists.items()}))
    inner = list(document.values())
    if _are_records(inner):
        return _from_keyed(dict(zip(document, inner, strict=True)), path, reading)
    raise InputError(f"{path} holds no table: its keys are {listing(document) or 'none'}. Save a list of records.")


def _from_keyed(document: dict[str, _Record], path: Path, reading: FileReading) -> Table:
    """pandas' orients "columns" and "index", which differ only in which keys name the columns."""
    inner_keys = list(dict.fromkeys(key for record in document.values() for key in record))
    outer, inner = _likeness_to_names(document, reading), _likeness_to_names(inner_keys, reading)
    if outer == inner:
        raise InputError(f"The keys of {path} may be its rows or its columns. Name a column with --label-column.")
    if inner > outer:
        return Table(_from_rows(list(document.values()), path).frame.set_axis(list(document)))
    check_size(len(inner_keys), [len(document)], 16)
    columns = {name: _column([cells.get(key) for key in inner_keys]) for name, cells in document.items()}
    return Table(pd.DataFrame(columns).set_axis(inner_keys))


def _likeness_to_names(keys: Iterable[str], reading: FileReading) -> tuple[bool, bool]:
    label_names = (reading.label_column.lower(),) if reading.label_column else LABEL_NAMES
    return any(key.lower() in label_names for key in keys), not all(key.isdecimal() for key in keys)


def _column(cells: Sequence[object]) -> pd.Series:
    """No type is inferred from text, and whole numbers that a float would round are kept as their digits."""
    kinds = set(map(type, cells))
    if int in kinds and any(isinstance(cell, int) and abs(cell) > LARGEST_INTEGER for cell in cells):
        cells = [str(cell) if type(cell) is int else cell for cell in cells]
    elif kinds in ({int}, {bool}):
        return pd.Series(np.array(cells))
    elif kinds <= {int, float, type(None)}:
        return pd.Series(np.array(cells, np.float64))
    "".join(cell for cell in cells if isinstance(cell, str)).encode()  # JSON can spell half a character.
    return pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)


class _Member(NamedTuple):
    key: str | None  # None in a list
    start: int  # of its key, if it has one
    value: Span


class _Series(NamedTuple):
    """The members of one list or object, with the row that each belongs to."""

    members: list[_Member]
    rows: list[int]


class JsonFile(TextFile):
    def __init__(self, path: Path, table: Table, column: int) -> None:
        super().__init__(path)
        self._name = table.frame.columns[column]
        self._column = column
        self._series: list[_Series] = []
        self._label_spans: dict[int, Span] | None = None  # where the document goes column by column
        top = self._sequence(0, len(self.text), keyed=False)
        if _is_line_by_line([{} if self._kind(value) == "{" else [] for _, _, value in top], path):
            self.rows = [self._whole_line(value) for _, _, value in top]
            self._records = [value for _, _, value in top]
        else:
            self._find_rows(top[0].value, table)

    def _find_rows(self, document: Span, table: Table) -> None:
        members = self._members(document)
        lists = {key: self._members(value) for key, _, value in members if key is not None and self._kind(value) == "["}
        wrapping = [rows for rows in lists.values() if rows and all(self._kind(row.value) == "{" for row in rows)]
        keys = [member.key for member in members]
        if self._kind(document) == "[":
            by_row = [members]
        elif "data" in lists and "columns" in lists:
            by_row = [lists[key] for key in ("data", "index") if key in lists]
        elif wrapping:
            by_row = wrapping
        elif keys != list(table.frame.columns):
            by_row = [members]
        else:
            self._find_columns(members, table)
            return
        self._series = [_Series(rows, list(range(len(rows)))) for rows in by_row]
        self.rows = self._records = [member.value for member in by_row[0]]

    def _find_columns(self, columns: list[_Member], table: Table) -> None:
        row_of = {key: row for row, key in enumerate(table.frame.index)}
        for column in columns:
            cells = self._members(column.value)
            rows = [number if cell.key is None else row_of[cell.key] for number, cell in enumerate(cells)]
            self._series.append(_Series(cells, rows))
        cells, rows = self._series[self._column]
        self._label_spans = {row: cell.value for row, cell in zip(rows, cells, strict=True)}
        self.rows = [self._label_spans.get(row, Span(0, 0)) for row in range(len(table.frame))]

    def _kind(self, value: Span) -> str:
        return self.text[value.start]

    def _members(self, value: Span) -> list[_Member]:
        return self._sequence(value.start + 1, value.end - 1, keyed=self._kind(value) == "{")

    def _sequence(self, position: int, end: int, *, keyed: bool) -> list[_Member]:
        members = []
        while (start := self._past(_BETWEEN, position)) < end:
            key, position = _DECODER.raw_decode(self.text, start) if keyed else (None, start)
            value_start = self._past(_BETWEEN, position)
            _, position = _DECODER.raw_decode(self.text, value_start)
            members.append(_Member(key, start, Span(value_start, position)))
        return members

    def _past(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self.text, position)
        return position if match is None else match.end()

    def _whole_line(self, value: Span) -> Span:
        start = value.start
        while start and self.text[start - 1] in " \t":
            start -= 1
        begins_line = not start or self.text[start - 1] in "\r\n"
        return Span(start if begins_line else value.start, self._past(_REST_OF_LINE, value.end))

    def label_span(self, row: int) -> Span:
        if self._label_spans is not None:
            return self._label_spans[row]
        record = self._records[row]
        if self._kind(record) == "{":
            return next(member.value for member in self._members(record) if member.key == self._name)
        return self._members(record)[self._column].value if self._kind(record) == "[" else record

    def removals(self, kept: Array) -> list[Span]:
        """A member goes with the comma after it, and the last ones with the comma before them."""
        if not self._series:
            return super().removals(kept)
        spans = []
        for members, rows in self._series:
            staying = np.flatnonzero(kept[rows]).tolist()
            last = staying[-1] if staying else -1
            spans += [Span(members[at].start, members[at + 1].start) for at in range(last) if not kept[rows[at]]]
            if last < len(members) - 1:
                spans.append(Span(members[last].value.end if staying else members[0].start, members[-1].value.end))
        return spans
