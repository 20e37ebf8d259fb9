"""Numbers written as text, with either decimal mark. What could be read two ways is refused."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.labels import MISSING

_SPACES = " '’\u00a0\u202f\u2009"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WORDS = {"true": "1", "false": "0"}


def _pattern(mark: str) -> str:
    other = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


class TextColumn:
    """One column's distinct cells, and which of them each decimal mark can read."""

    def __init__(self, name: str, cells: Any, rows: Array, stored: Array) -> None:
        self.name = name
        self._rows = rows
        self._stored = stored if stored.any() else 0
        cells = pa.array(cells, pa.string(), from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        coded = pc.dictionary_encode(pc.fill_null(cells, ""))
        self._codes = coded.indices.to_numpy()
        self._original = coded.dictionary
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(coded.dictionary)), "−", "-")
        self._missing = _flags(pc.is_in(text, pa.array(MISSING, text.type)))
        for word, digit in _WORDS.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        self._text = pc.if_else(self._missing, "0", text)
        self._fits = {mark: _flags(pc.match_substring_regex(self._text, _pattern(mark))) for mark in ".,"}
        self._ambiguous = _flags(pc.match_substring_regex(self._text, _AMBIGUOUS))

    @property
    def marks(self) -> set[str]:
        """The decimal marks that read the whole column."""
        return {mark for mark, fits in self._fits.items() if fits.all()}

    @property
    def mostly_numbers(self) -> bool:
        return bool((~self._missing & (self._fits["."] | self._fits[","]))[self._codes].mean() > 0.5)

    def example(self, among: Array | None = None) -> str:
        """The first cell of some kind: by default, that the likelier mark cannot read."""
        among = ~max(self._fits.values(), key=np.sum) if among is None else among
        at = among[self._codes].argmax()
        return f"{self._original[self._codes[at]].as_py()[:40]!r} in row {self._rows[at]}"

    def read(self, mark: str | None, usual: str | None, notes: list[str]) -> Array:
        """With the table's decimal `mark` if known, else with the `usual` one of its format."""
        if len(self.marks) == 1:
            mark = self.marks.pop()
        elif mark is None and self._ambiguous.any():
            if usual is None or pc.any(pc.match_substring(self._text, ",")).as_py():
                raise InputError(
                    f"Column {self.name!r} has {self.example(self._ambiguous)}, where the mark may be a decimal "
                    "one or may group thousands. Say which is the decimal mark: --decimal . or --decimal ,"
                )
            mark = usual
        mark = mark or "."
        digits = pc.replace_substring_regex(self._text, f"[{',' if mark == '.' else '.'}{_SPACES}]", "")
        if not digits.equals(self._text):
            notes.append(f"In column {self.name!r}, marks that group thousands were left out.")
        numbers = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
        return np.asarray(np.where(self._missing, np.nan, numbers)[self._codes] + self._stored)


def _flags(array: Any) -> Array:
    return np.asarray(array.to_numpy(zero_copy_only=False))
