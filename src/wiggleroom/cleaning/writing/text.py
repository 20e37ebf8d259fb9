"""A text table, changed by cutting out rows and replacing cells. All other bytes stay."""

from __future__ import annotations

import bz2
import gzip
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.tables.text_files import exact_text

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")


class Span(NamedTuple):
    start: int
    end: int


class Change(NamedTuple):
    span: Span
    text: str = ""


class TextFile(ABC):
    rows: list[Span]

    def __init__(self, path: Path) -> None:
        self.path = path
        whole, self._encoding = exact_text(path, [])
        unmarked = whole.lstrip("\ufeff")
        self.text = unmarked.rstrip("\0\x1a")
        self._before = whole[: len(whole) - len(unmarked)]
        self._after = unmarked[len(self.text) :]

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def label_span(self, row: int) -> Span: ...

    def lines(self) -> list[Span]:
        """With their ends."""
        return [Span(*match.span()) for match in _LINE.finditer(self.text)]

    def at(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def cell(self, row: int) -> str:
        return self.at(self.label_span(row))

    def spelt(self, text: str, row: int) -> str:
        """In quotes, as JSON and ARFF have them."""
        return json.dumps(text, ensure_ascii=self.cell(row).isascii())

    def relabelling(self, row: int, cell: str) -> Change:
        return Change(self.label_span(row), cell)

    def removals(self, kept: Array) -> list[Span]:
        return [self.rows[row] for row in np.flatnonzero(~kept).tolist()]

    def write(self, target: Path, kept: Array, cells: Mapping[int, str]) -> None:
        changes = [*map(Change, self.removals(kept)), *(self.relabelling(row, cell) for row, cell in cells.items())]
        pieces = [self._before]
        position = 0
        for span, text in sorted(changes):
            pieces += [self.text[position : span.start], text]
            position = span.end
        content = "".join([*pieces, self.text[position:], self._after]).encode(self._encoding)
        if target.suffix.lower() == ".gz":
            content = gzip.compress(content, 6)
        elif target.suffix.lower() == ".bz2":
            content = bz2.compress(content)
        target.write_bytes(content)
