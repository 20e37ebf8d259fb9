"""Which column of a table is what: the label, the id, the text to show, and the features."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wiggleroom._core.errors import listing
from wiggleroom.data.inputs import TableRows
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES, find_column, find_columns, find_label_column, has_column
from wiggleroom.data.tables.fixes import FixableError
from wiggleroom.data.tables.ids import find_ids
from wiggleroom.data.tables.label_tables import LabelTable, unpacked
from wiggleroom.data.tables.table import Table


def split_table(table: Table, reading: Reading, labels: object = None) -> Raw:
    """Take the label, id and shown columns out of a table. What is left are the features."""
    table = table.with_text_names()
    frame = table.frame
    reading.applied.update(("id_column", "show_column", "ignore_columns"))
    taken = find_columns(frame, reading.ignore_columns, "--ignore-columns")
    if taken:
        reading.notes.append(f"Left out the columns {listing(taken)}.")

    doubt = None
    if labels is None:
        label_column, doubt = _label_column(table, taken, reading)
        labels = table.labels(label_column)
        taken.append(label_column)
    else:
        taken += _own_labels(table, taken, labels, reading)

    def here(name: str | None) -> str | None:
        """The name, unless only the table of labels has such a column."""
        elsewhere = isinstance(labels, LabelTable) and labels.has(name) and not has_column(frame, name or "")
        return None if elsewhere else name

    shown = None
    show_column = here(reading.show_column)
    if show_column is not None:
        show_column = find_column(frame, show_column, "--show-column")
        shown = [as_text(cell) for cell in frame[show_column]]
        taken.append(show_column)

    id_column = here(reading.id_column)
    ids, id_columns = find_ids(table, id_column, taken, reading)
    features = TableRows(frame.drop(columns=list({*taken, *id_columns})))
    raw = Raw(features, labels, ids=ids, shown=shown, decimal=table.decimal, path=table.path, label_doubt=doubt)
    return unpacked(raw, reading, has_named_ids=id_column is not None)


def _label_column(table: Table, ignored: list[str], reading: Reading) -> tuple[str, FixableError | None]:
    """If it is in doubt, the likeliest and that doubt, so that validation can find the table's other problems."""
    # A position counts all the columns, but a guess passes over the ignored ones.
    candidates = table if reading.label_column else replace(table, frame=table.frame.drop(columns=ignored))
    try:
        return find_label_column(candidates, reading), None
    except FixableError as doubt:
        assert doubt.fix.label_column is not None
        return doubt.fix.label_column, doubt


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
