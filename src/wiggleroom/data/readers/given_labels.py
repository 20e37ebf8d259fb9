"""--labels: labels that are apart from the samples."""

from __future__ import annotations

import os
from pathlib import Path

import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom.data.readers.arrays import read_npy
from wiggleroom.data.readers.tensors import from_tensors
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.formats import read_table
from wiggleroom.data.tables.label_tables import LabelTable
from wiggleroom.data.tables.table import Table


def given_labels(reading: Reading) -> object:
    """One label for each row in order, or None if none were given. Validation unpacks a `LabelTable`."""
    labels = reading.options.labels
    if hasattr(labels, "toarray"):  # a sparse matrix
        return labels.toarray()
    named = {reading.label_column, reading.id_column, reading.show_column}
    if isinstance(labels, pd.DataFrame) and named & set(map(str, labels.columns)):
        return LabelTable.of(Table(labels).with_text_names(), reading)
    if not isinstance(labels, str | os.PathLike):
        return from_tensors(labels)
    path = Path(labels).expanduser()
    if path.is_file() and path.suffix.lower() == ".npy":
        return read_npy(path)
    return LabelTable.of(label_table(path, reading), reading)


def label_table(path: Path, reading: Reading) -> Table:
    if not path.expanduser().is_file():
        raise InputError(f"--labels: there is no file {str(path)!r}.")
    return read_table(path.expanduser(), reading).with_text_names()
