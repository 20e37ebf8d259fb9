"""What a cleaning changes, row by row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.labels import as_number, is_integer

Cell = TypeVar("Cell")
_EXAMPLES = 50


@dataclass(frozen=True, eq=False)
class Edit:
    kept: Array  # for each input row, whether it stays
    labels: Array  # for each input row, its label in the audit; "" if it has none
    relabels: Mapping[int, str]

    @property
    def new_labels(self) -> Array:
        labels = self.labels.copy()
        labels[list(self.relabels)] = list(self.relabels.values())
        return labels

    def new_cells(self, cell_of: Callable[[int], Cell], spelt: Callable[[str], Cell]) -> dict[int, Cell]:
        """Each new label as the source usually spells its class. A class that no row has is `spelt`."""
        spellings = {}
        for label in set(self.relabels.values()):
            cells = [cell_of(row) for row in np.flatnonzero(self.labels == label)[:_EXAMPLES].tolist()]
            spellings[label] = _usual(cells, label) if cells else spelt(label)
        return {row: spellings[label] for row, label in self.relabels.items()}

    def within(self, rows: list[int], count: int) -> Edit:
        """The same for a table of `count` rows, of which only these are the input's."""
        kept = np.ones(count, bool)
        labels = np.full(count, "", object)
        kept[rows] = self.kept
        labels[rows] = self.labels
        return Edit(kept, labels, {rows[row]: label for row, label in self.relabels.items()})


def _usual(cells: list[Cell], label: str) -> Cell:
    """Where --rename-labels merged classes, the spelling that is the label itself goes first."""
    counts = Counter(map(repr, cells))
    return max(cells, key=lambda cell: (isinstance(cell, Hashable) and str(cell) == label, counts[repr(cell)]))


def value_like(label: str, example: object) -> object:
    """A class that no row has, as a value of the type that the other labels have."""
    if isinstance(example, str):
        return label
    if isinstance(example, bytes):
        return label.encode()
    if isinstance(example, np.ndarray | list):
        if np.size(example) == 1:
            return [value_like(label, np.ravel(example)[0])]
        if label.isdecimal() and int(label) < len(example):
            return np.eye(len(example), dtype=np.asarray(example).dtype)[int(label)].tolist()
    elif isinstance(example, np.integer):
        limits = np.iinfo(example.dtype)
        if is_integer(label) and limits.min <= int(label) <= limits.max:
            return int(label)
    elif isinstance(example, int) and not isinstance(example, bool):
        if is_integer(label):
            return int(label)
    elif isinstance(example, float | np.floating) and as_number(label) is not None:
        return as_number(label)
    raise cannot_hold(label, f"its labels are such as {np.asarray(example).tolist()!r}")


def cannot_hold(label: str, cause: str) -> InputError:
    return InputError(f"The data cannot hold the new class {label!r}: {cause}. Relabel to one of its classes.")


def relabelled_array(labels: Array, edit: Edit) -> Array:
    """The kept rows of an array of labels, in its type. Only a type of text may grow."""
    example = labels[np.argmax(edit.labels != "")]
    cells = edit.new_cells(labels.__getitem__, lambda label: value_like(label, example))
    dtype = labels.dtype
    if dtype.kind in "SU":
        dtype = np.result_type(dtype, *{np.asarray(cell).dtype for cell in cells.values()})
    changed = np.array(labels, dtype)
    for row, cell in cells.items():
        changed[row] = cell
    return np.asarray(changed[edit.kept])
