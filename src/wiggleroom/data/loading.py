"""Finds the reader for a source, and reads it again for later commands."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.provenance import Source
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import files, memory, named
from wiggleroom.data.reading import Reading, SplitChoice
from wiggleroom.data.stored_options import options_from, source_options
from wiggleroom.data.unused_options import unused_option_notes
from wiggleroom.data.validate import validate

__all__ = ["options_from", "place_of", "read", "reread"]


def read(source: object, reading: Reading, *, taken: str | None = None) -> LabelledData:
    """Read and validate any source. Data that is all in files remembers where they are.

    The split `taken` is read only if it is asked for.
    """
    reading = replace(reading, splits=SplitChoice(taken), applied=set())
    if not isinstance(source, str | os.PathLike):
        return _validated(memory.read(source, reading), reading)
    if _is_name(source):
        return _read_named(str(source).lower(), reading)
    path = Path(source).expanduser()
    if path.exists() and str(source):
        data = _validated(files.read(path, reading), reading)
        return _with_source(data, reading, path=str(path.resolve()))
    raise InputError(f"There is no file or folder {str(source)!r}, and the named data sets are {listing(named.NAMES)}.")


def reread(source: Source, reading: Reading, moved: str | os.PathLike[str] | None = None) -> LabelledData:
    """Read a recorded source again, from where it was or from where it has `moved`."""
    options = options_from(source.options)
    if moved is None and source.name is not None:
        return _read_named(source.name, replace(reading, options=options, splits=SplitChoice()))
    if moved is None and not Path(source.location).exists():
        raise InputError(f"The audited data is no longer at {source.path}. Say where it is now with --data.")
    if moved is not None and source.path is not None and isinstance(options.labels, str):
        with suppress(ValueError):  # Labels on another drive have no path from the data, and stay where they are.
            moved_labels = Path(moved, os.path.relpath(options.labels, source.path)).resolve()
            if moved_labels.exists():
                options = replace(options, labels=str(moved_labels))
    return read(moved or source.location, replace(reading, options=options))


def _is_name(source: object) -> bool:
    return isinstance(source, str) and source.lower() in named.NAMES and not Path(source).exists()


def place_of(source: object) -> str | None:
    """Where a `Source` would say that this is. Data in memory has no place."""
    if not isinstance(source, str | os.PathLike):
        return None
    return str(source).lower() if _is_name(source) else str(Path(source).expanduser().resolve())


def _read_named(name: str, reading: Reading) -> LabelledData:
    return _with_source(_validated(named.read(name, reading), reading), reading, name=name)


def _validated(raw: Raw, reading: Reading) -> LabelledData:
    data = validate(raw, reading)
    unused = unused_option_notes(reading) if reading.fitted is None else []  # A held-out set only inherits them.
    return replace(data, notes=(*data.notes, *unused), transform=data.transform.changed(split=reading.splits.chosen))


def _with_source(
    data: LabelledData, reading: Reading, *, name: str | None = None, path: str | None = None
) -> LabelledData:
    labels = reading.options.labels
    if labels is None:
        labels_path = None
    elif isinstance(labels, str | os.PathLike):
        labels_path = str(Path(labels).expanduser().resolve())
    else:
        return data  # Labels from memory cannot be read again.
    excluded = np.flatnonzero(data.table["status"] == "excluded").tolist()
    options = source_options(reading, labels_path, excluded)
    if data.transform.split is not None:
        options = options | {"split": data.transform.split}
    source = Source(name=name, path=path, options=options)
    return replace(data, source=source)
