"""What a cleaning changes in a file, and how any other difference is reported. Writers and checks share only this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array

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

    def new_cells(self, cell_of: Callable[[int], Cell]) -> dict[int, Cell]:
        """Each new label as the source usually spells its class. A decision names only classes that some row has."""
        spellings = {}
        for label in set(self.relabels.values()):
            cells = [cell_of(row) for row in np.flatnonzero(self.labels == label)[:_EXAMPLES].tolist()]
            spellings[label] = _usual(cells, label)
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


def relabelled_array(labels: Array, edit: Edit) -> Array:
    """The kept rows of an array of labels, in its type."""
    changed = np.array(labels) if edit.relabels else labels
    for row, cell in edit.new_cells(labels.__getitem__).items():
        changed[row] = cell
    return np.asarray(changed[edit.kept])


class NotIntactError(InputError):
    """The written data would differ from the source in more than was decided."""


@dataclass(frozen=True)
class TableRewrite:
    files: list[Path]  # the shards, in order
    edit: Edit
    label_column: str | None  # None if rows are only dropped
    path_column: str | None = None
    paths: Mapping[int, str] = field(default_factory=dict)  # its new cells, for photos that have moved


@dataclass(frozen=True)
class ArrayRewrite:
    file: Path
    edit: Edit
    is_idx: bool = False
    keys: Sequence[str] = ()  # of a .npz file: the arrays with one entry for each row
    label_key: str | None = None


def require(is_same: object, what: str, source: Path) -> None:
    if not is_same:
        raise NotIntactError(f"{what} of {source.name} would change")


@contextmanager
def reading_back(source: Path) -> Iterator[None]:
    """Libraries raise almost any exception on a damaged file."""
    try:
        yield
    except (NotIntactError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
        raise NotIntactError(f"the cleaned {source.name} could not be read back ({cause})") from error
