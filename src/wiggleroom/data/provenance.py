"""Where data came from and what was done to it: all that is needed to read it again, or to read more alike."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.records import Record
from wiggleroom._core.types import Json


class Source(Record):
    name: str | None = None  # of a named data set
    path: str | None = None
    options: Json  # the reading options

    @property
    def location(self) -> str:
        return self.name or self.path or ""

    @property
    def title(self) -> str:
        return self.name or Path(self.location).name or "data"


class Transform(Record):
    options: Json  # the reading options that a held-out set inherits
    shape: tuple[int, ...]
    channels_first: bool | None = None  # whether the input had them so
    columns: tuple[str, ...] | None = None
    categories: dict[str, tuple[str, ...]] | None = None
    medians: tuple[float | None, ...] | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    unit_norm: bool | None = None
    split: str | None = None  # the one that was read, where the source has splits


def title_of(source: Source | None) -> str:
    return "data" if source is None else source.title
