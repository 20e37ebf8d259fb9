"""Which column of a table is what: the label, the id, the text to show, and the features."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import TableRows
from wiggleroom.data.labels import as_text
from wiggleroom.data.phrases import itemised
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import find_column, find_columns, find_label_column, has_column
from wiggleroom.data.tables.fixes import FixableError
from wiggleroom.data.tables.free_text import COLUMN_BREAK, free_text_columns, is_wordy
from wiggleroom.data.tables.ids import find_ids
from wiggleroom.data.tables.label_column import LABEL_NAMES
from wiggleroom.data.tables.label_tables import LabelTable, unpacked
from wiggleroom.data.tables.table import Table


def split_table(table: Table, reading: Reading, labels: object = None) -> Raw:
    """Take the label, id and shown columns out of a table. What is left are the features."""
    table = table.with_text_names()
    frame = table.frame
    reading.applied.update(("id_column", "show_column", "ignore_columns"))
    taken = find_columns(frame, reading.ignore_columns, "--ignore-columns")
    if taken:
        reading.notes.append(f"Left out the {itemised('column', taken)}.")

    text_columns = list(dict.fromkeys(find_columns(frame, reading.options.text_columns, "--text-column")))
    doubt = None
    ignored = len(taken)
    if labels is None:
        label_column, doubt = _label_column(table, taken, text_columns, reading)
        labels = table.labels(label_column)
        taken.append(label_column)
    else:
        taken += _own_labels(table, taken, labels, reading)

    whole = frame.drop(columns=taken[ignored:])

    def here(name: str | None) -> str | None:
        """The name, unless only the table of labels has such a column."""
        elsewhere = isinstance(labels, LabelTable) and labels.has(name) and not has_column(frame, name or "")
        return None if elsewhere else name

    shown = None
    show_column = here(reading.show_column)
    if show_column is not None:
        show_column = find_column(frame, show_column, "--show-column")
        shown = [as_text(cell) for cell in frame[show_column]]
        if reading.options.embed is None or reading.options.shape is not None:  # Else it may be the text to embed.
            taken.append(show_column)

    id_column = here(reading.id_column)
    ids, id_columns = find_ids(table, id_column, [*taken, *text_columns, *filter(None, [show_column])], reading)
    features = TableRows(frame.drop(columns=list({*taken, *id_columns})), whole)
    raw = Raw(features, labels, ids=ids, shown=shown, decimal=table.decimal, path=table.path, label_doubt=doubt)
    raw = replace(raw, text_column=COLUMN_BREAK.join(text_columns) if text_columns else None)
    return unpacked(raw, reading, has_named_ids=id_column is not None)


def _label_column(
    table: Table, ignored: list[str], text_columns: list[str], reading: Reading
) -> tuple[str, FixableError | None]:
    """If it is in doubt, the likeliest and that doubt, so that validation can find the table's other problems."""
    # A position counts all the columns, but a guess passes over the ignored ones.
    candidates = table if reading.label_column else replace(table, frame=table.frame.drop(columns=ignored))
    try:
        return find_label_column(candidates, reading), None
    except InputError as doubt:
        name = None if reading.label_column else _only_column_beside_text(candidates, text_columns, reading)
        if name is not None:
            reading.notes.append(f"The labels are taken from column {name!r} (--label-column chooses another).")
            return name, None
        if not isinstance(doubt, FixableError):
            raise
        assert doubt.fix.label_column is not None
        return doubt.fix.label_column, doubt


def _only_column_beside_text(table: Table, text_columns: list[str], reading: Reading) -> str | None:
    """In a table of free text: the one column that is neither text nor ids or, with --embed, the one that repeats."""
    frame = table.frame
    is_embedded = reading.options.embed is not None
    fitted = reading.fitted.columns if reading.fitted is not None and is_embedded else None
    texts = text_columns or list(fitted or free_text_columns(frame))
    if not texts and is_embedded:
        texts = [name for name in frame.columns if frame[name].dtype.kind == "O" and is_wordy(frame[name].astype(str))]
    if not texts:
        return None
    id_column = reading.id_column if has_column(frame, reading.id_column or "") else None
    ids = find_ids(table, id_column, texts, replace(reading, notes=[])).columns
    rest = [name for name in frame.columns if name not in (*texts, *ids, reading.show_column)]
    if len(rest) > 1 and is_embedded:
        rest = [name for name in rest if 2 <= frame[name].astype(str).nunique() <= len(frame) // 2]
    if len(rest) > 1 and is_embedded:  # Text may repeat too, as a premise does for each of its claims.
        rest = [name for name in rest if not is_wordy(frame[name].astype(str))]
    return rest[0] if len(rest) == 1 else None


def _own_labels(table: Table, taken: list[str], labels: object, reading: Reading) -> list[str]:
    """The columns that the given labels repeat or replace."""
    frame = table.frame
    if isinstance(labels, LabelTable):
        labels = labels.table.frame[labels.label_column]
    candidates = [name for name in frame.columns if name not in taken and name.lower() in LABEL_NAMES]
    repeats = [name for name in candidates if np.array_equal(np.asarray(frame[name]), np.asarray(labels))]
    if repeats:
        reading.notes.append(f"Column {listing(repeats)} repeats the labels, and is left out of the features.")
        return repeats
    if table.usual_label in candidates:
        reading.notes.append("The labels given replace the data's own.")
        return [table.usual_label]
    if candidates:
        reading.notes.append(f"Column {listing(candidates)} stays among the features (--ignore-columns leaves it out).")
    return []
