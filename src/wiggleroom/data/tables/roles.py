"""Which column of a table is what: the label, the id, the text to show, and the features."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from wiggleroom._core.errors import listing
from wiggleroom.data.inputs import TableRows
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import LABEL_NAMES, find_column, find_columns, find_label_column
from wiggleroom.data.tables.ids import find_id_columns, row_ids
from wiggleroom.data.tables.table import Table


def split_table(table: Table, reading: Reading, labels: object = None) -> Raw:
    """Take the label, id and shown columns out of a table. What is left are the features."""
    table = table.with_text_names()
    frame = table.frame
    taken = find_columns(frame, reading.ignore_columns, "--ignore-columns")
    if taken:
        reading.notes.append(f"Left out the columns {listing(taken)}.")

    if labels is None:
        # A position counts all the columns, but a guess passes over the ignored ones.
        candidates = table if reading.label_column else replace(table, frame=frame.drop(columns=taken))
        label_column = find_label_column(candidates, reading)
        labels = frame[label_column]
        taken.append(label_column)
    else:
        taken += _repeats_of_labels(frame, taken, labels, reading)

    shown = None
    if reading.show_column is not None:
        show_column = find_column(frame, reading.show_column, "--show-column")
        shown = [as_text(cell) for cell in frame[show_column]]
        taken.append(show_column)

    id_columns = find_id_columns(frame, taken, reading)
    features = TableRows(frame.drop(columns=list({*taken, *id_columns})))
    return Raw(features, labels, ids=row_ids(frame, id_columns), shown=shown, decimal=table.decimal)


def _repeats_of_labels(frame: pd.DataFrame, taken: list[str], labels: object, reading: Reading) -> list[str]:
    candidates = [name for name in frame.columns if name not in taken and name.lower() in LABEL_NAMES]
    repeats = [name for name in candidates if np.array_equal(np.asarray(frame[name]), np.asarray(labels))]
    if repeats:
        reading.notes.append(f"Column {listing(repeats)} repeats the labels, and is left out of the features.")
    return repeats
