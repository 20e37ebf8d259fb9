"""--probabilities: the user's own model's class probabilities, matched to the samples and the classes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import class_named
from wiggleroom.data.reading import Reading
from wiggleroom.formats.arrays.reading import read_npy
from wiggleroom.formats.cells import as_text
from wiggleroom.formats.in_memory import from_tensors
from wiggleroom.formats.limits import reading_as
from wiggleroom.formats.tables import read_table
from wiggleroom.options.reading import ReadingOptions

_TOO_GOOD = 0.998


class Probabilities(NamedTuple):
    values: Array  # (samples in use, classes)
    notes: list[str]


def read_probabilities(given: object, data: LabelledData) -> Probabilities:
    notes = []
    source = _from_file(Path(given).expanduser(), data) if isinstance(given, str | os.PathLike) else from_tensors(given)
    by_name = None
    if isinstance(source, pd.DataFrame):
        source = _in_order_of_ids(source, data)
        by_name = _class_columns(source, data)
        source = (
            source.loc[:, ~source.columns.astype(str).str.fullmatch(r"id|Unnamed: ?0|")] if by_name is None else by_name
        )
    try:
        values = np.asarray(source, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"--probabilities must be numbers, one column for each class: {error}") from error
    values = _for_samples_in_use(values, data)
    if by_name is None:
        notes.append(f"The columns of --probabilities are taken as the classes {listing(data.classes)}, in that order.")
    if not np.isfinite(values).all() or values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=0.02):
        raise InputError(
            "Each row of --probabilities must be non-negative and sum to 1. Pass logits through a softmax."
        )
    if np.mean(values.argmax(axis=1) == data.labels) > _TOO_GOOD:
        notes.append(
            "--probabilities agree with nearly every label. If the model was trained on these samples, it hides their "
            "errors: give cross-validated probabilities."
        )
    return Probabilities(values, notes)


def _from_file(path: Path, data: LabelledData) -> Array | pd.DataFrame:
    if not path.is_file():
        raise InputError(f"--probabilities: there is no file {str(path)!r}.")
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    with reading_as("a table of probabilities", path):
        table = read_table(path, Reading(ReadingOptions()))
    frame = table.frame
    if not table.has_header and len(frame) - 1 in (len(data), len(data.table)):  # A header of numbers, as 0,1,2.
        return frame.iloc[1:].set_axis([as_text(cell) for cell in frame.iloc[0]], axis=1)
    return frame if table.has_header else frame.to_numpy()


def _in_order_of_ids(frame: pd.DataFrame, data: LabelledData) -> pd.DataFrame:
    if "id" not in frame.columns or "id" in data.classes:
        return frame
    ids = pd.Index(frame["id"].map(as_text))
    wanted = pd.Index(data.table["id"].iloc[data.rows])
    if not ids.is_unique or not wanted.isin(ids).all():
        raise InputError(f"The column id of --probabilities must name each sample once, as {wanted[0]!r} does.")
    return frame.iloc[ids.get_indexer(wanted)]


def _class_columns(frame: pd.DataFrame, data: LabelledData) -> pd.DataFrame | None:
    """The classes' columns in their order, if they go by the classes' names."""
    positions = {class_named(name, data.classes): position for position, name in enumerate(frame.columns)}
    absent = [name for name in data.classes if name not in positions]
    if not absent:
        return frame.iloc[:, [positions[name] for name in data.classes]]
    is_numbered = all(str(name).isdecimal() for name in positions if name in data.classes)
    if not is_numbered:
        raise InputError(f"--probabilities has columns for some classes, but none for {listing(absent)}.")
    return None


def _for_samples_in_use(values: Array, data: LabelledData) -> Array:
    if values.ndim != 2 or values.shape[1] != len(data.classes) or len(values) not in (len(data), len(data.table)):
        raise InputError(
            f"--probabilities needs {len(data.table):,} rows, one for each input row, and {len(data.classes):,} "
            f"columns, one for each class. It has the shape {values.shape}."
        )
    return values if len(values) == len(data) else values[data.rows]
