"""Where the rows and labels of a CSV or TSV file stand."""

from __future__ import annotations

import re
from pathlib import Path

from wiggleroom.cleaning.writing.text import Span, TextFile
from wiggleroom.data.tables.quoting import QUOTED
from wiggleroom.data.tables.table import Table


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
