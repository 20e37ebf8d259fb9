"""Where the rows and labels of ARFF and LIBSVM files stand."""

from __future__ import annotations

import re
from pathlib import Path

from wiggleroom.cleaning.writing.text import Change, Span, TextFile
from wiggleroom.data.tables import arff

_LIBSVM_LABEL = re.compile(r"[ \t]*+([^\s#]+)")


class LibsvmFile(TextFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.rows = [line for line in self.lines() if _LIBSVM_LABEL.match(self.text, *line)]

    def label_span(self, row: int) -> Span:
        match = _LIBSVM_LABEL.match(self.text, *self.rows[row])
        assert match is not None
        return Span(*match.span(1))


class ArffFile(TextFile):
    def __init__(self, path: Path, column: int) -> None:
        super().__init__(path)
        lines = self.lines()
        attributes, numbers = arff.declared("\n".join(self.at(line).rstrip("\r\n") for line in lines), path)
        self.rows = [lines[number - 1] for number in numbers]
        self._column = column
        self._attribute = attributes[column]

    def label_span(self, row: int) -> Span:
        """Where a sparse row leaves its label out, the empty span at which it belongs."""
        line = self.at(self.rows[row])
        offset = self.rows[row].start
        cells = [Span(offset + start, offset + end) for start, end in arff.cell_spans(line)]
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
