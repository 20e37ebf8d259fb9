"""Numbers written as text, with either decimal mark. What could be read two ways is refused."""

from __future__ import annotations

from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wiggleroom._core.types import Array
from wiggleroom.formats.cells import GROUPING_SPACES, MISSING

_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WORDS = {"true": "1", "false": "0"}


class _Batch:
    """Some columns of text, and what each decimal mark makes of their distinct cells."""

    def __init__(self, cells: pa.Array, shape: tuple[int, int], order: Literal["C", "F"]) -> None:
        """The cells fill the shape (columns, rows) in this order."""
        coded = pc.dictionary_encode(pc.fill_null(cells, ""))
        self.codes = coded.indices.to_numpy().reshape(shape, order=order)  # positions among the distinct cells
        self.original = original = coded.dictionary.cast(pa.string())
        text = pc.utf8_lower(pc.utf8_trim_whitespace(original))
        text = pc.replace_substring(text, "−", "-")
        self.missing = _mask(pc.is_in(text, pa.array(MISSING, text.type)))
        for word, digit in _WORDS.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        self._text = pc.if_else(self.missing, "0", text)
        self.readable = {mark: self._matching(_number_pattern(mark)) for mark in ".,"}
        whole = [readable[self.codes].all(axis=1).tolist() for readable in self.readable.values()]
        self.marks = [tuple(compress(self.readable, reads)) for reads in zip(*whole, strict=True)]
        self._read: dict[str, _Numbers] = {}

    @cached_property
    def ambiguous(self) -> Array:
        return self._matching(_AMBIGUOUS)

    @cached_property
    def has_comma(self) -> Array:
        return self._matching(",")

    def read(self, mark: str) -> _Numbers:
        """Cells that the mark cannot read count as 0."""
        if mark not in self._read:
            text = pc.if_else(self.readable[mark], self._text, "0")
            digits = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{GROUPING_SPACES}]", "")
            numbers = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
            grouped = _mask(pc.not_equal(digits, text))[self.codes].any(axis=1)
            self._read[mark] = _Numbers(np.where(self.missing, np.nan, numbers)[self.codes], grouped)
        return self._read[mark]

    def _matching(self, pattern: str) -> Array:
        return _mask(pc.match_substring_regex(self._text, pattern))


class _Numbers(NamedTuple):
    values: Array  # (columns, rows)
    grouped: Array  # for each column, whether marks that group thousands were left out


class Cells(NamedTuple):
    """One column of text."""

    batch: _Batch
    place: int


def judged_together(columns: pd.DataFrame) -> list[Cells]:
    """Judging text has a fixed cost, which a wide table cannot pay for each column. Arrow refuses other cells."""
    rows, count = columns.shape
    if columns.dtypes.iloc[0] == np.dtype(object):  # A file's cells lie in memory row by row.
        batch = _Batch(pa.array(columns.to_numpy().ravel(), pa.large_string(), from_pandas=True), (count, rows), "F")
    else:
        parts = [pa.array(column.array, pa.large_string(), from_pandas=True) for _, column in columns.items()]
        chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
        batch = _Batch(pa.chunked_array(chunks, pa.large_string()).combine_chunks(), (count, rows), "C")
    return [Cells(batch, place) for place in range(count)]


class TextColumn:
    """One column's cells, and which decimal marks can read them."""

    def __init__(self, name: str, column: pd.Series | Cells, rows: Array, stored_numbers: Array) -> None:
        """`stored_numbers` are added to what is read. They stand for cells that were numbers and not text."""
        self.name = name
        self._rows = rows
        self._stored_numbers = stored_numbers
        self._batch, self._place = column if isinstance(column, Cells) else judged_together(column.to_frame())[0]
        self._codes = self._batch.codes[self._place]
        self.marks = self._batch.marks[self._place]  # the decimal marks that read the whole column

    @property
    def mostly_numbers(self) -> bool:
        readable = self._readable()
        is_number = ~self._batch.missing[self._codes] & (readable[0] | readable[1])
        return bool(is_number.mean() > 0.5)

    @property
    def missing_share(self) -> float:
        return float(self._batch.missing[self._codes].mean())

    def odd_rows(self) -> list[int]:
        """Those that the likelier mark cannot read."""
        return [int(row) for row in self._rows[self._odd()]]

    def example(self) -> str:
        """The first cell that the likelier mark cannot read."""
        return self._first_of(self._odd())

    @property
    def has_comma(self) -> bool:
        return bool(self._batch.has_comma[self._codes].any())

    def ambiguous_example(self) -> str:
        return self._first_of(self._batch.ambiguous[self._codes])

    def decimal_mark(self, table_mark: str | None, usual_mark: str | None) -> str | None:
        """The column's own if it shows one, else the table's, else the usual one of its format. None if it is open."""
        if len(self.marks) == 1:
            return self.marks[0]
        if table_mark is not None:
            return table_mark
        if not self._batch.ambiguous[self._codes].any():
            return "."
        return None if self.has_comma else usual_mark

    def read(self, mark: str) -> Array:
        return np.asarray(self._batch.read(mark).values[self._place] + self._stored_numbers)

    def groups_thousands(self, mark: str) -> bool:
        return bool(self._batch.read(mark).grouped[self._place])

    def _readable(self) -> list[Array]:
        """For each mark, a mask of the cells."""
        return [readable[self._codes] for readable in self._batch.readable.values()]

    def _odd(self) -> Array:
        """The likelier mark is the one that reads more of the distinct cells."""
        return ~max(self._readable(), key=lambda readable: len(np.unique(self._codes[readable])))

    def _first_of(self, among: Array) -> str:
        position = among.argmax()
        cell = self._batch.original[self._codes[position]].as_py()
        return f"{cell[:40]!r} in row {self._rows[position]}"


def _number_pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{GROUPING_SPACES}]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def _mask(flags: pa.BooleanArray) -> Array:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
