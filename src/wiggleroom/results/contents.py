"""Reads the entries of a folder, and notices which files are damaged."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Callable
from typing import TypeVar

import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import read_arrays
from wiggleroom._core.types import Arrays
from wiggleroom.results.data_sets import DATA, HELD_OUT
from wiggleroom.results.earlier_data import migrated_description
from wiggleroom.results.entry import MANIFEST, Entry, Manifest, StoredFile
from wiggleroom.results.folder import PLAIN_NAME, Folder, checksum
from wiggleroom.results.migrations import migrated_manifest
from wiggleroom.results.result import FORMAT_VERSION

T = TypeVar("T")


def read_manifest(folder: Folder) -> Manifest | None:
    """The folder's manifest in today's form, or None if it holds no result."""
    path = folder.locate(MANIFEST)
    if not path.is_file():
        return None
    damaged = InputError(f"{folder.path / MANIFEST} is damaged. Audit the data again, into another folder.")
    try:
        stored = json.loads(path.read_text("utf-8"))
        version = stored["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"{folder.path} has format version {version}: upgrade wiggleroom to use it.")
        if not all(map(PLAIN_NAME.fullmatch, stored["files"])):
            raise damaged
        manifest = migrated_manifest(stored, folder)
        earlier = {
            name: listing.changed(details=migrated_description(listing.details))
            for name, listing in manifest.entries.items()
            if version < 3 and name in (DATA, HELD_OUT)
        }
        return manifest.changed(entries=manifest.entries | earlier)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise damaged from None


class Contents:
    """Each file is read once, however many entries share it."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.manifest = manifest
        self.damaged: set[str] = set()  # among the files looked at so far
        self._folder = folder
        self._tables: dict[str, pd.DataFrame | None] = {}
        self._arrays: dict[str, Arrays | None] = {}

    def is_intact(self, name: str) -> bool:
        path = self._folder.locate(name)
        if name not in self.manifest.files or not path.is_file():
            return False
        expected = self.manifest.files[name]
        return expected is None or checksum(path) == expected

    def entry(self, name: str, *, thorough: bool = False) -> Entry | None:
        """None if a file of it is damaged. An entry that cannot be computed again keeps what is left of it.

        The files that are read only on demand may be large, and are checked only if `thorough`.
        """
        listing = self.manifest.entries[name]
        tables = {table: self._columns(name, table) for table in listing.tables}
        arrays = {bundle: self._members(name, bundle) for bundle in listing.arrays}
        files = [file for file in listing.files if self._is_there(file, thorough)]
        is_whole = all(part is not None for part in (*tables.values(), *arrays.values()))
        if listing.repeatable and not (is_whole and (len(files) == len(listing.files) or not thorough)):
            return None
        return Entry(
            summary=listing.summary,
            notes=listing.notes,
            tables={table: columns for table, columns in tables.items() if columns is not None},
            arrays={bundle: members for bundle, members in arrays.items() if members is not None},
            files={file: StoredFile(self._folder.locate(file), self.manifest.files[file]) for file in files},
            details=listing.details,
            settings=listing.settings,
            extent=listing.extent,
            revision=listing.revision,
            repeatable=listing.repeatable,
            made=listing.made,
        )

    def _is_there(self, name: str, thorough: bool) -> bool:
        if not thorough:
            return name in self.manifest.files and self._folder.locate(name).is_file()
        if not self.is_intact(name):
            self.damaged.add(name)
        return name not in self.damaged

    def _read(self, name: str, reader: Callable[..., T]) -> T | None:
        try:
            if self.is_intact(name):
                return reader(self._folder.locate(name))
        except PermissionError as error:
            raise InputError(f"There is no permission to read {self._folder.path / name}.") from error
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            pass
        self.damaged.add(name)
        return None

    def _columns(self, name: str, table: str) -> pd.DataFrame | None:
        if table not in self._tables:
            self._tables[table] = self._read(f"{table}.parquet", pd.read_parquet)
        whole = self._tables[table]
        wanted = list(self.manifest.entries[name].tables[table])
        if whole is None or not set(wanted) <= set(whole.columns):
            self.damaged.add(f"{table}.parquet")
            return None
        names = list(self.manifest.entries)
        later = [self.manifest.entries[other] for other in names[names.index(name) + 1 :]]
        filled_later = {column for listing in later for column in listing.tables.get(table, ())}
        emptied = {column: whole[column].iloc[:0].reindex(whole.index) for column in filled_later & set(wanted)}
        return whole[wanted].assign(**emptied)

    def _members(self, name: str, bundle: str) -> Arrays | None:
        if bundle not in self._arrays:
            self._arrays[bundle] = self._read(f"{bundle}.npz", read_arrays)
        whole = self._arrays[bundle]
        wanted = self.manifest.entries[name].arrays[bundle]
        if whole is None or not set(wanted) <= set(whole):
            self.damaged.add(f"{bundle}.npz")
            return None
        return {member: whole[member] for member in wanted}
