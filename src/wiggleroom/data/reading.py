"""What every reader and every step of validation is handed: the options, and a place for its notes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.embedder import Embedder
from wiggleroom.data.provenance import Transform
from wiggleroom.data.split_names import NO_SPLITS, find_split
from wiggleroom.options.reading import Column, ReadingOptions, column_names


class NoSplitError(InputError):
    """The source lacks the split that was asked for, or any that could be held out."""


@dataclass
class SplitChoice:
    taken: str | None = None  # for a held-out set from the data's own source: the data's split
    chosen: str | None = None  # filled in while reading


@dataclass(frozen=True)
class Reading:
    """One call of a reader. Take the options that name columns from its properties, which give them as text."""

    options: ReadingOptions
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))
    threads: int = field(default_factory=lambda: thread_count(None))
    fitted: Transform | None = None  # for held-out data: the training set's transform
    notes: list[str] = field(default_factory=list)
    splits: SplitChoice = field(default_factory=SplitChoice)
    applied: set[str] = field(default_factory=set)  # the options that were made use of; see unused_options.py
    embedder: Embedder | None = None  # needed with --embed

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

    @property
    def split_option(self) -> str:
        return "--split" if self.fitted is None else "--against-split"

    def choose_split(self, available: Sequence[str], where: object) -> str:
        """The split to read: the one asked for, else the only one, else `test` for held-out data, else `train`."""
        asked = self.options.split
        if asked == NO_SPLITS and len(available) == 1:
            asked = None
        name = self._default_split(available, where) if asked is None else find_split(asked, available)
        if name is None:
            raise NoSplitError(
                f"{where} has no split {asked or 'train'!r}. Choose from {listing(available)} with {self.split_option}."
            )
        others = [other for other in available if other != name]
        if self.splits.taken in others:
            self.notes.append(f"Read the split {name!r}, since {self.splits.taken!r} is the data.")
        else:
            self.notes.append(f"Read the split {name!r}.")
        self.splits.chosen = name
        return name

    def refuse_split(self, where: object) -> None:
        """For a source with no splits: refuse to take it for any but the training set."""
        asked = self.options.split
        if asked not in (None, "train", NO_SPLITS):
            raise NoSplitError(f"{where} has no splits, so there is no {asked!r}. Leave out {self.split_option}.")
        if asked == NO_SPLITS:
            self.splits.chosen = NO_SPLITS

    def _default_split(self, available: Sequence[str], where: object) -> str | None:
        taken = self.splits.taken
        free = [name for name in available if name != taken]
        if len(free) == 1:
            return free[0]
        test = find_split("test", available) if self.fitted is not None else None
        if test in free:
            return test
        if taken not in available:
            return find_split("train", available)
        if free:
            raise NoSplitError(
                f"The split {taken!r} of {where} is the data. Choose the held-out set from {listing(free)} "
                "with --against-split."
            )
        raise NoSplitError(
            f"The split {taken!r} of {where} is the data, and there is no other for --against-split to choose. "
            "Give other rows with --against."
        )


def _column_name(column: Column | None) -> str | None:
    return None if column is None else str(column)
