"""Numbers written as text, with either decimal mark. What could be read two ways is refused."""

from __future__ import annotations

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


class TextColumn:
    """One column's distinct cells, and which of them each decimal mark can read."""

    def __init__(self, name: str, column: pd.Series, rows: Array, stored_numbers: Array) -> None:
        """`stored_numbers` are added to what is read. They stand for cells that were numbers and not text."""
        self.name = name
        self._rows = rows
        self._stored_numbers = stored_numbers if stored_numbers.any() else 0
        cells = pa.array(column, pa.string(), from_pandas=True)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        coded = pc.dictionary_encode(pc.fill_null(cells, ""))
        self._codes = coded.indices.to_numpy()  # each cell's position among the distinct ones

        # The rest have one entry for each distinct cell.
        self._original = coded.dictionary
        text = pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary))
        text = pc.replace_substring(text, "−", "-")
        self._missing = _mask(pc.is_in(text, pa.array(MISSING, text.type)))
        for word, digit in _WORDS.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        self._text = pc.if_else(self._missing, "0", text)
        self._readable = {mark: self._matching(_number_pattern(mark)) for mark in ".,"}
        self._ambiguous = self._matching(_AMBIGUOUS)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that read the whole column."""
        return {mark for mark, readable in self._readable.items() if readable.all()}

    @property
    def mostly_numbers(self) -> bool:
        is_number = ~self._missing & (self._readable["."] | self._readable[","])
        return bool(is_number[self._codes].mean() > 0.5)

    @property
    def missing_share(self) -> float:
        return float(self._missing[self._codes].mean())

    def odd_rows(self) -> list[int]:
        """Those that the likelier mark cannot read."""
        readable = max(self._readable.values(), key=np.sum)
        return [int(row) for row in self._rows[~readable[self._codes]]]

    def example(self) -> str:
        """The first cell that the likelier mark cannot read."""
        readable = max(self._readable.values(), key=np.sum)
        return self._first_of(~readable)

    def read(self, table_mark: str | None, usual_mark: str | None, notes: list[str]) -> Array:
        """With the column's own decimal mark if it shows one, else the table's, else the usual one of its format."""
        mark = self._decimal_mark(table_mark, usual_mark)
        digits = pc.replace_substring_regex(self._text, f"[{_OTHER_MARK[mark]}{_SPACES}]", "")
        if not digits.equals(self._text):
            notes.append(f"In column {self.name!r}, marks that group thousands were left out.")
        numbers = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
        numbers = np.where(self._missing, np.nan, numbers)
        return np.asarray(numbers[self._codes] + self._stored_numbers)

    def _decimal_mark(self, table_mark: str | None, usual_mark: str | None) -> str:
        if len(self.marks) == 1:
            return self.marks.pop()
        if table_mark is not None:
            return table_mark
        if not self._ambiguous.any():
            return "."
        if usual_mark is None or self._matching(",").any():
            raise FixableError(
                f"Column {self.name!r} has {self._first_of(self._ambiguous)}, where the mark may be a decimal "
                "one or may group thousands. Say which is the decimal mark: --decimal . or --decimal ,",
                Fix(decimal="," if self._matching(",").any() else "."),
            )
        return usual_mark

    def _matching(self, pattern: str) -> Array:
        return _mask(pc.match_substring_regex(self._text, pattern))

    def _first_of(self, among: Array) -> str:
        position = among[self._codes].argmax()
        cell = self._original[self._codes[position]].as_py()
        return f"{cell[:40]!r} in row {self._rows[position]}"


def _number_pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def _mask(flags: pa.BooleanArray) -> Array:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
