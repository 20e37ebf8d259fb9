"""Numbers written as text, with either decimal mark. What could be read two ways is refused."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wiggleroom._core.types import Array
from wiggleroom.data.labels import MISSING
from wiggleroom.data.tables.fixes import Fix, FixableError

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f\u2009"  # These, and the other mark, may group thousands.
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WORDS = {"true": "1", "false": "0"}


class _Spellings:
    """The distinct cells of some columns, and what each decimal mark makes of them."""

    def __init__(self, original: pa.StringArray) -> None:
        self.original = original
        text = pc.utf8_lower(pc.utf8_trim_whitespace(original))
        text = pc.replace_substring(text, "−", "-")
        self.missing = _mask(pc.is_in(text, pa.array(MISSING, text.type)))
        for word, digit in _WORDS.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        self._text = pc.if_else(self.missing, "0", text)
        self.readable = {mark: self._matching(_number_pattern(mark)) for mark in ".,"}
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
            digits = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
            numbers = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
            self._read[mark] = _Numbers(np.where(self.missing, np.nan, numbers), _mask(pc.not_equal(digits, text)))
        return self._read[mark]

    def _matching(self, pattern: str) -> Array:
        return _mask(pc.match_substring_regex(self._text, pattern))


class _Numbers(NamedTuple):
    values: Array
    grouped: Array  # whether marks that group thousands were left out


class Cells(NamedTuple):
    """One column of text."""

    spellings: _Spellings
    codes: Array  # each cell's position among those


def judged_together(columns: Sequence[pd.Series | Array]) -> list[Cells]:
    """Columns of one length. Judging text has a fixed cost, which a wide table cannot pay for each column."""
    chunks: list[pa.StringArray] = []
    for column in columns:
        cells = pa.array(column, pa.string(), from_pandas=True)
        chunks += cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    joined = pa.chunked_array(chunks, pa.string()).combine_chunks()
    coded = pc.dictionary_encode(pc.fill_null(joined, ""))
    spellings = _Spellings(coded.dictionary)
    return [Cells(spellings, codes) for codes in coded.indices.to_numpy().reshape(len(columns), len(columns[0]))]


class TextColumn:
    """One column's cells, and which decimal marks can read them."""

    def __init__(self, name: str, column: pd.Series | Cells, rows: Array, stored_numbers: Array) -> None:
        """`stored_numbers` are added to what is read. They stand for cells that were numbers and not text."""
        self.name = name
        self._rows = rows
        self._stored_numbers = stored_numbers
        self._spellings, self._codes = column if isinstance(column, Cells) else judged_together([column])[0]
        # The decimal marks that read the whole column.
        self.marks = tuple(mark for mark, readable in self._spellings.readable.items() if readable[self._codes].all())

    @property
    def mostly_numbers(self) -> bool:
        readable = self._readable()
        is_number = ~self._spellings.missing[self._codes] & (readable[0] | readable[1])
        return bool(is_number.mean() > 0.5)

    @property
    def missing_share(self) -> float:
        return float(self._spellings.missing[self._codes].mean())

    def odd_rows(self) -> list[int]:
        """Those that the likelier mark cannot read."""
        return [int(row) for row in self._rows[self._odd()]]

    def example(self) -> str:
        """The first cell that the likelier mark cannot read."""
        return self._first_of(self._odd())

    def read(self, table_mark: str | None, usual_mark: str | None, notes: list[str]) -> Array:
        """With the column's own decimal mark if it shows one, else the table's, else the usual one of its format."""
        numbers = self._spellings.read(self._decimal_mark(table_mark, usual_mark))
        if numbers.grouped[self._codes].any():
            notes.append(f"In column {self.name!r}, marks that group thousands were left out.")
        return np.asarray(numbers.values[self._codes] + self._stored_numbers)

    def _decimal_mark(self, table_mark: str | None, usual_mark: str | None) -> str:
        if len(self.marks) == 1:
            return self.marks[0]
        if table_mark is not None:
            return table_mark
        ambiguous = self._spellings.ambiguous[self._codes]
        if not ambiguous.any():
            return "."
        has_comma = self._spellings.has_comma[self._codes].any()
        if usual_mark is None or has_comma:
            raise FixableError(
                f"Column {self.name!r} has {self._first_of(ambiguous)}, where the mark may be a decimal "
                "one or may group thousands. Say which is the decimal mark: --decimal . or --decimal ,",
                Fix(decimal="," if has_comma else "."),
            )
        return usual_mark

    def _readable(self) -> list[Array]:
        """For each mark, a mask of the cells."""
        return [readable[self._codes] for readable in self._spellings.readable.values()]

    def _odd(self) -> Array:
        """The likelier mark is the one that reads more of the distinct cells."""
        return ~max(self._readable(), key=lambda readable: len(np.unique(self._codes[readable])))

    def _first_of(self, among: Array) -> str:
        position = among.argmax()
        cell = self._spellings.original[self._codes[position]].as_py()
        return f"{cell[:40]!r} in row {self._rows[position]}"


def _number_pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def _mask(flags: pa.BooleanArray) -> Array:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
