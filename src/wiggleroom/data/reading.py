"""What every reader and every step of validation is handed: the options, and a place for its notes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.provenance import Transform
from wiggleroom.options.reading import Column, ReadingOptions, column_names


class NoSplitError(InputError):
    """The source lacks the split that was asked for."""


@dataclass(frozen=True)
class Reading:
    """One call of a reader. Take the options that name columns from its properties, which give them as text."""

    options: ReadingOptions
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))
    threads: int = field(default_factory=lambda: thread_count(None))
    fitted: Transform | None = None  # for held-out data: the training set's transform
    notes: list[str] = field(default_factory=list)

    @property
    def label_column(self) -> str | None:
        return _column_name(self.options.label_column)

    @property
    def id_column(self) -> str | None:
        return _column_name(self.options.id_column)

    @property
    def show_column(self) -> str | None:
        return _column_name(self.options.show_column)

    @property
    def ignore_columns(self) -> tuple[str, ...]:
        return column_names(self.options.ignore_columns)

    @property
    def categorical(self) -> tuple[str, ...]:
        return column_names(self.options.categorical)

    def choose_split(self, available: Sequence[str], where: object) -> str:
        """The split to read: the one asked for, else the only one, else `test` for held-out data, else `train`."""
        if self.options.split is not None:
            name = self.options.split
        elif len(available) == 1:
            name = available[0]
        elif self.fitted is not None and "test" in available:
            name = "test"
        else:
            name = "train"
        if name not in available:
            raise NoSplitError(f"{where} has no split {name!r}. Choose from {listing(available)} with --split.")
        if len(available) > 1 or name != "train":
            self.notes.append(f"Read the split {name!r}.")
        return name

    def refuse_split(self, where: object) -> None:
        """For a source with no splits: refuse to take it for any but the training set."""
        if self.options.split not in (None, "train"):
            raise NoSplitError(f"{where} has no splits, so there is no {self.options.split!r}. Leave out --split.")


def _column_name(column: Column | None) -> str | None:
    return None if column is None else str(column)
