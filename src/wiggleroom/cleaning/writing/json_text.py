"""Where the rows and labels of a JSON table stand, in each way that JSON holds one."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.cleaning.writing.text import Span, TextFile
from wiggleroom.data.tables.json_files import is_line_by_line
from wiggleroom.data.tables.table import Table

_BETWEEN = re.compile(r"[\s,:]*")
_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n|\r|\n)?")
_DECODER = json.JSONDecoder()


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
        if is_line_by_line([{} if self._kind(value) == "{" else [] for _, _, value in top], path):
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
