"""Which columns of a table hold free text, and which of them to embed."""

from __future__ import annotations

import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.phrases import itemised
from wiggleroom.data.reading import Reading

FEW_CATEGORIES = 50
_LEAST_WORDS = 3
# Chinese, Japanese and Thai have no spaces, so two of their letters count as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = f"[{_UNSPACED}]{{1,2}}|[^\\s{_UNSPACED}]+"


def free_text_columns(frame: pd.DataFrame) -> list[str]:
    """Those of several words a cell, with too many values for categories. Mostly distinct ones outrank the rest."""
    shares = {}
    for name in frame.columns:
        texts = _texts_in(frame[name])
        distinct = texts.nunique()
        if distinct > min(FEW_CATEGORIES, len(texts) // 2) and is_wordy(texts):
            shares[name] = distinct / len(texts)
    return [name for name, share in shares.items() if share > 0.5] or list(shares)


def is_wordy(texts: pd.Series) -> bool:
    return bool(texts.head(1000).str.count(_WORD).mean() >= _LEAST_WORDS)


def choose_text_column(frame: pd.DataFrame, named: str | None, reading: Reading) -> str:
    """The one `named` by --text-column, else the training set's, else the only one of free text."""
    fitted = reading.fitted.columns if reading.fitted is not None else None
    name = named or (fitted[0] if fitted else _only_text_column(frame, reading))
    if name not in frame.columns:
        raise InputError(
            f"The column of text, {name!r}, is absent, left out, or holds the labels or ids. Choose with "
            f"--text-column from {listing(frame.columns, 20)}."
        )
    reading.applied.add("text_column")
    note = f"The texts in column {name!r} are the samples."
    others = [column for column in frame.columns if column not in (name, reading.show_column)]
    reading.notes.append(f"{note} Left out the {itemised('column', others)}." if others else note)
    return name


def _only_text_column(frame: pd.DataFrame, reading: Reading) -> str:
    candidates = free_text_columns(frame) or [name for name in frame.columns if _has_letters(frame[name])]
    candidates = [name for name in candidates if name != reading.show_column] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InputError(f"The columns {listing(candidates)} all hold text. Choose one to embed with --text-column.")
    raise InputError(
        "--embed needs photos or text, and the table has no column of free text. Name one with --text-column; for "
        "rows of pixels add --shape; to measure the numbers as they are, leave out --embed."
    )


def _texts_in(column: pd.Series) -> pd.Series:
    cells = column.tolist() if column.dtype.kind in "OU" else []
    return pd.Series([cell for cell in cells if isinstance(cell, str) and cell.strip()], dtype=object)


def _has_letters(column: pd.Series) -> bool:
    texts = _texts_in(column).head(1000)
    return len(texts) > 0 and bool(texts.str.contains(r"[^\W\deE_]").mean() > 0.5)
