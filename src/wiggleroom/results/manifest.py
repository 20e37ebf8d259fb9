"""wiggleroom.json: which files of a folder are ours, and which entry holds what in them.

It has every entry's share of the summary too, so summary.json can be written again if it is damaged.
"""

from __future__ import annotations

from wiggleroom._core.files import MANIFEST as MANIFEST
from wiggleroom._core.records import Record
from wiggleroom._core.types import Json
from wiggleroom.results.entry import Entry

SUMMARY = "summary.json"


class Listing(Record):
    """An entry, with names in place of its tables, arrays and files."""

    summary: Json = {}
    notes: tuple[str, ...] = ()
    tables: dict[str, tuple[str, ...]] = {}
    arrays: dict[str, tuple[str, ...]] = {}
    files: tuple[str, ...] = ()
    details: Json = {}
    settings: Json = {}
    extent: int = 0
    revision: int = 0
    repeatable: bool = True
    made: int = 0

    @classmethod
    def of(cls, entry: Entry) -> Listing:
        return cls(
            summary=entry.summary,
            notes=entry.notes,
            tables={name: tuple(table.columns) for name, table in entry.tables.items()},
            arrays={name: tuple(arrays) for name, arrays in entry.arrays.items()},
            files=tuple(entry.files),
            details=entry.details,
            settings=entry.settings,
            extent=entry.extent,
            revision=entry.revision,
            repeatable=entry.repeatable,
            made=entry.made,
        )

    def file_names(self) -> list[str]:
        tables = [f"{name}.parquet" for name in self.tables]
        arrays = [f"{name}.npz" for name in self.arrays]
        return [*tables, *arrays, *self.files]


class Manifest(Record):
    format_version: int
    version: str  # of the package that wrote it
    files: dict[str, str | None]  # each with its SHA-256, which format 1 did not keep
    entries: dict[str, Listing]
