"""A table's columns, put together again from the features that the audit made of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData, TableRows
from wiggleroom.data.labels import as_number
from wiggleroom.formats.cells import as_text

_NO_MEMBER = 1e-6
_TRUTHS = {"true": True, "false": False}


class Column(NamedTuple):
    name: str
    start: int  # its first feature
    categories: pd.Index | None = None  # of a one-hot group: what each member stands for
    levels: Array | None = None  # of a number that the model takes as a category: those that it knows, in order
    may_be_missing: bool = False  # whether a group with no member is given as a missing cell

    @property
    def features(self) -> slice:
        return slice(self.start, self.start + (1 if self.categories is None else len(self.categories)))

    def cells(self, x: Array) -> Array | pd.Index:
        if self.categories is not None:
            group = x[:, self.features]
            cells = self.categories.take(group.argmax(axis=1))
            is_empty = np.abs(group).max(axis=1) < _NO_MEMBER
            return cells.where(~is_empty) if self.may_be_missing and is_empty.any() else cells
        if self.levels is not None:
            between = self.levels[1:] / 2 + self.levels[:-1] / 2
            return np.asarray(self.levels[np.searchsorted(between, x[:, self.start])])
        return x[:, self.start]


@dataclass(frozen=True)
class Columns:
    parts: tuple[Column, ...]
    named: bool = True  # whether the model gets a DataFrame, or an array
    notes: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()  # what the model was fitted on, and the audit has not

    @property
    def groups(self) -> list[Column]:
        return [part for part in self.parts if part.categories is not None]

    @property
    def are_plain(self) -> bool:
        """Whether each is one feature, unchanged."""
        return all(part.categories is None and part.levels is None for part in self.parts)

    def of(self, x: Array) -> pd.DataFrame | Array:
        if self.are_plain:
            frame = pd.DataFrame(x[:, [part.start for part in self.parts]], columns=[part.name for part in self.parts])
        else:
            frame = pd.DataFrame({part.name: part.cells(x) for part in self.parts})
        return frame if self.named else frame.to_numpy()

    def allowing_missing(self, name: str) -> Columns:
        parts = (part._replace(may_be_missing=True) if part.name == name else part for part in self.parts)
        return replace(self, parts=tuple(parts))


def columns_of(data: LabelledData, known: Mapping[str, Array]) -> Columns | None:
    """The table as it came, if the features are one. `known` has the categories as the model spells them."""
    transform = data.transform
    if transform.columns is None or transform.embedding is not None:
        return None
    known = {name.strip(): values for name, values in known.items()}
    parts = []
    start = 0
    for name in transform.columns:
        texts = (transform.categories or {}).get(name)
        if texts is not None:
            parts.append(Column(name, start, _category_values(texts, _cells(data, name), known.get(name))))
        else:
            parts.append(Column(name, start, levels=_levels(known.get(name))))
        start = parts[-1].features.stop
    return Columns(tuple(parts)) if start == data.features.count else None  # Else some cells hold lists.


def matched_by_name(wanted: Sequence[str], table: Columns, data: LabelledData) -> Columns | None:
    """The columns that a model was fitted on, in its order. None if it shares no name with the table."""
    offered = {part.name: part for part in table.parts}
    for group in table.groups:  # As pandas.get_dummies names them.
        for member, text in enumerate((data.transform.categories or {})[group.name]):
            offered.setdefault(f"{group.name}_{text}", Column(group.name, group.start + member))
    found = {name: offered.get(name, offered.get(name.strip())) for name in wanted}
    parts = {name: part for name, part in found.items() if part is not None}
    if not parts:
        return None

    notes = []
    used = list(dict.fromkeys(part.name for part in parts.values()))
    if used != [part.name for part in table.parts]:
        notes.append("Its columns are matched by name.")
    if unused := [part.name for part in table.parts if part.name not in used]:
        notes.append(f"It does not take the columns {listing(unused)}.")
    if snapped := [name for name, part in parts.items() if part.levels is not None]:
        notes.append(
            f"It reads {listing(snapped)} as categories, so a changed value becomes the nearest that it knows."
        )
    lacking = tuple(name for name in wanted if name not in parts)
    return Columns(tuple(part._replace(name=name) for name, part in parts.items()), True, tuple(notes), lacking)


def lacking_error(columns: Columns) -> InputError:
    return InputError(
        f"It was fitted on the columns {listing(columns.lacking)}, which are not among the audit's features. Audit a "
        "table that has them under these names, and does not leave them out with --ignore-columns or --id-column."
    )


def _cells(data: LabelledData, name: str) -> pd.Series | None:
    return data.inputs.frame[name] if isinstance(data.inputs, TableRows) else None


def _category_values(texts: Sequence[str], cells: pd.Series | None, known: Array | None) -> pd.Index:
    """The audit keeps categories as text, and a model may tell "1" from 1, or " a" from "a"."""
    own = {} if cells is None else {as_text(cell): cell for cell in cells.dropna().unique()}
    values = [own.get(text, text) for text in texts]
    if cells is not None and isinstance(cells.dtype, pd.CategoricalDtype):
        return pd.CategoricalIndex(values, dtype=cells.dtype)
    if all(isinstance(value, str) for value in values):
        values = _parsed(texts) or values
    if known is not None:
        exact = {as_text(value): value for value in known}
        alike = {_key(value): value for value in known}
        values = [exact.get(text, alike.get(_key(text), value)) for text, value in zip(texts, values, strict=True)]
    categories: pd.Index = pd.Index(values)
    return categories


def _key(value: object) -> object:
    """The same for the spellings of one number or truth value."""
    text = as_text(value)
    number = as_number(text)
    return _TRUTHS.get(text.lower(), text) if number is None else number


def _parsed(texts: Sequence[str]) -> list[object] | None:
    """As pandas reads a column of a text file, if that is not as text."""
    keys = [_key(text) for text in texts]
    if any(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        return None
    return [int(key) if isinstance(key, float) and key.is_integer() else key for key in keys]


def _levels(known: Array | None) -> Array | None:
    numbers = [] if known is None else [value for value in known if not pd.isna(value)]
    if not numbers or any(isinstance(value, str) for value in numbers):
        return None
    return np.sort(np.array(numbers))
