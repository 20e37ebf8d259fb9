"""What to do with the feature columns of a table that are not numbers."""

from __future__ import annotations

import pandas as pd

from wiggleroom._core.errors import listing
from wiggleroom.data.phrases import agreeing, itemised
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.fixes import Fix, FixableError
from wiggleroom.data.tables.free_text import FEW_CATEGORIES, free_text_columns, is_wordy
from wiggleroom.data.tables.numbers import TextColumn

_FEW_ODD_CELLS = 20


def not_numbers(columns: list[TextColumn], frame: pd.DataFrame, reading: Reading) -> FixableError:
    can_embed = reading.fitted is None and not reading.options.standardize
    if can_embed and len(free_text_columns(frame)) == len(frame.columns):
        names = itemised("column", map(repr, frame.columns))
        subject = agreeing(len(frame.columns), f"The only feature, {names}, is", f"The only features, {names}, are")
        message = f"{subject} free text, which --embed turns into numbers."
        return FixableError(message, Fix(embed="auto"))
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
    if cells.nunique() <= min(FEW_CATEGORIES, len(cells) // 2):
        return "--categorical one-hot encodes it", Fix(categorical=(name,))
    if is_wordy(cells):
        advice = "--embed auto measures it, --ignore-columns leaves it out and --show-column shows it beside findings"
        return f"it is free text: {advice}", left_out
    words = cells.head(1000).str.count(r"\S+").mean()
    if may_be_id and words == 1 and cells.is_unique and not column.missing_share:
        return "it looks like an id, which --id-column or --ignore-columns leaves out", Fix(id_column=name)
    return "--ignore-columns leaves it out", left_out
