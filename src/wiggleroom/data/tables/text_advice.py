"""What to do with the feature columns of a table that are not numbers."""

from __future__ import annotations

import pandas as pd

from wiggleroom._core.errors import listing
from wiggleroom.data.tables.fixes import Fix, FixableError
from wiggleroom.data.tables.numbers import TextColumn

_FEW_CATEGORIES = 50
_FEW_ODD_CELLS = 20
_WORDS_OF_FREE_TEXT = 3


def not_numbers(columns: list[TextColumn], frame: pd.DataFrame) -> FixableError:
    fix = Fix()
    lines = ["Features must be numbers, but:"]
    for column in columns:
        advice, more = _advice(column, frame[column.name].dropna().astype(str), may_be_id=fix.id_column is None)
        lines.append(f"column {column.name!r} has {column.example()}: {advice}")
        fix |= more
    if len(columns) > 10:
        lines[11:] = [f"and so have {listing(repr(column.name) for column in columns[10:])}"]
    return FixableError("\n    ".join(lines), fix)


def _advice(column: TextColumn, cells: pd.Series, *, may_be_id: bool) -> tuple[str, Fix]:
    name = column.name
    left_out = Fix(ignore_columns=(name,))
    if column.mostly_numbers:
        rows = column.odd_rows()
        fix = Fix(exclude=tuple(rows)) if len(rows) <= _FEW_ODD_CELLS else left_out
        return "mend the odd cells, or use --exclude or --ignore-columns", fix
    if column.missing_share > 0.5:
        return "it is mostly empty, and --ignore-columns leaves it out", left_out
    if cells.nunique() <= min(_FEW_CATEGORIES, len(cells) // 2):
        return "--categorical one-hot encodes it", Fix(categorical=(name,))
    words = cells.head(1000).str.count(r"\S+").mean()
    if words >= _WORDS_OF_FREE_TEXT:
        return _free_text_advice(name)
    if may_be_id and words == 1 and cells.is_unique and not column.missing_share:
        return "it looks like an id, which --id-column or --ignore-columns leaves out", Fix(id_column=name)
    return "--ignore-columns leaves it out", left_out


def _free_text_advice(name: str) -> tuple[str, Fix]:
    advice = "it is free text, which --ignore-columns leaves out and --show-column shows beside findings"
    return advice, Fix(ignore_columns=(name,))
