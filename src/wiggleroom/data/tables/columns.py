"""Which column of a table is what: the label, the id, the text to show, and the features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import TableRows
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading

LABEL_NAMES = ("label", "class", "target", "y")
_SAVED_INDEX = re.compile(r"unnamed: ?0(\.\d+)?|__index_level_\d+__|level_0|index|idx|#")
_ID = re.compile(
    r"id|uuid|guid|row|row[ _]?(id|no|number)|no\.?|nr\.?|key|name|path|file|file[ _]?(name|path)|.+[ _.-]id|id[ _.-].+"
)


def named(frame: Any) -> Any:
    """The frame with its columns named by distinct texts."""
    names = [as_text(name) or f"Unnamed: {number}" for number, name in enumerate(frame.columns)]
    if repeated := sorted(set(pd.Index(names)[pd.Index(names).duplicated()])):
        raise InputError(f"The table has more than one column named {listing(map(repr, repeated))}. Rename them.")
    return frame.set_axis(names, axis=1)


def find(frame: Any, name: str, option: str) -> str:
    """A column by its name, in any letter case, or by its position."""
    columns: list[str] = list(frame.columns)
    alike = [column for column in columns if column.casefold() == name.strip().casefold()]
    if name in columns or len(alike) == 1:
        return name if name in columns else alike[0]
    if re.fullmatch(r"-?\d+", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    raise InputError(f"{option} {name}: there is no such column. The columns are {listing(columns, 20)}.")


def find_all(frame: Any, names: Sequence[str], option: str) -> list[str]:
    parts = [part for name in names for part in ([name] if name in frame.columns else name.split(","))]
    return [find(frame, part, option) for part in parts]


def label_column(frame: Any, reading: Reading) -> str:
    if reading.label_column is not None:
        return find(frame, reading.label_column, "--label-column")
    found: list[str] = [column for column in frame.columns if column.lower() in LABEL_NAMES]
    if len(found) > 1 and "y" in map(str.lower, found) and "x" in map(str.lower, frame.columns):
        found = [column for column in found if column.lower() != "y"]  # x and y are coordinates.
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"Any of the columns {listing(found)} could hold the labels. Choose with --label-column.")
    if frame.attrs.get("headerless"):
        text = [column for column in frame.columns if frame[column].str.fullmatch(r"\D*[^\W\d]\D*|[^\W\d].*").all()]
        if len(text) == 1 and frame[text[0]].nunique() < len(frame):
            reading.notes.append(f"The table has no header. Its only text column, number {text[0]}, holds the labels.")
            return str(text[0])
        raise InputError(
            f"The table has no header, and its columns are numbered {listing(frame.columns, 12)}. Say which "
            "holds the labels with --label-column, for example --label-column=-1 for the last."
        )
    raise InputError(
        f"No column is named {listing(LABEL_NAMES)}. Say which holds the labels with --label-column. "
        f"The columns are {listing(frame.columns, 20)}."
    )


def split_table(frame: Any, reading: Reading, labels: Any = None) -> Raw:
    """Take the label, id and shown columns out of a table. What is left are the features."""
    frame = named(frame)
    taken = find_all(frame, reading.ignore_columns, "--ignore-columns")
    if taken:
        reading.notes.append(f"Left out the columns {listing(taken)}.")
    if labels is None:
        taken.append(label_column(frame if reading.label_column else frame.drop(columns=taken), reading))
        labels = frame[taken[-1]]
    elif same := [c for c in frame.columns if c not in taken and _holds(frame[c], labels, c)]:
        taken += same
        reading.notes.append(f"Column {listing(same)} repeats the labels, and is left out of the features.")
    raw = Raw(TableRows(frame), labels, decimal=frame.attrs.get("decimal", "."))
    if reading.show_column is not None:
        taken.append(find(frame, reading.show_column, "--show-column"))
        raw.shown = [as_text(cell) for cell in frame[taken[-1]]]
    identifying = []
    if reading.id_column is not None and (reading.id_column != "none" or "none" in frame.columns):
        identifying = [find(frame, reading.id_column, "--id-column")]
        if not frame[identifying[0]].is_unique:
            twice = frame[identifying[0]][frame[identifying[0]].duplicated()].iloc[0]
            raise InputError(f"--id-column {identifying[0]}: the id {as_text(twice)!r} stands in more than one row.")
    if reading.id_column != "none" or identifying:
        wanted = {*taken, *identifying, *find_all(frame, reading.categorical, "--categorical")}
        evident = [column for column in frame.columns if column not in wanted and _is_id(frame, column)]
        if evident and len(wanted) + len(evident) < len(frame.columns) + len(reading.categorical):
            reading.notes.append(
                f"Column {listing(map(repr, evident))} looks like an id, and is left out of the features "
                "(--id-column none keeps it)."
            )
            identifying += sorted(evident, key=lambda column: bool(_SAVED_INDEX.fullmatch(column.lower())))
    if unique := [column for column in identifying if frame[column].is_unique]:
        raw.ids = [cell.strip() if isinstance(cell, str) else as_text(cell) for cell in frame[unique[0]].tolist()]
    raw.samples = TableRows(frame.drop(columns=list({*taken, *identifying})))
    return raw


def _holds(column: Any, labels: Any, name: str) -> bool:
    return name.lower() in LABEL_NAMES and np.array_equal(np.asarray(column), np.asarray(labels))


def _is_id(frame: Any, name: str) -> bool:
    """Whole numbers or texts under a name that ids have, or a first column that just counts the rows."""
    column = frame[name]
    lowered = name.lower()
    by_name = _SAVED_INDEX.fullmatch(lowered) or _ID.fullmatch(lowered) or re.fullmatch(r".*[a-z](Id|ID)", name)
    if not (by_name or name == frame.columns[0]) or not len(column) or not np.isscalar(column.iloc[0]):
        return False
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not by_name:
        return len(column) >= 10 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    if (numbers % 1 > 0).any() or column.head(99).astype(str).str.fullmatch(r"-?\d+,\d+").any():
        return False
    return lowered in ("id", "unnamed: 0") or bool(column.is_unique)
