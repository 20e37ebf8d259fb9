"""`wiggleroom.load`: finds the reader for a source, and reads it again for later commands."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.dataset import Dataset, data_of
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.provenance import Source, Transform
from wiggleroom.data.readers import files, memory, named
from wiggleroom.data.reading import Reading
from wiggleroom.data.stored_options import options_from, source_options
from wiggleroom.data.validate import validate
from wiggleroom.options.declaring import keywords_of
from wiggleroom.options.reading import LoadOptions

__all__ = ["load", "options_from", "read", "read_held_out", "reread"]


@keywords_of(LoadOptions)
def load(source: object, options: LoadOptions) -> Dataset:
    """Read and check labelled data.

    `source` is a path, a name such as "digits", an array or tensor, a DataFrame, or a PyTorch or Hugging Face
    data set. `labels` is an array or a file, for sources that hold none. The keywords mirror the command's
    reading options: label_column, split, sheet, decimal, shape, scale, size, fit, standardize, unit_norm,
    id_column, show_column, ignore_columns, categorical, missing, exclude and strict.
    """
    reading = Reading(options.for_reading(), Progress(options.quiet), thread_count(options.threads))
    return Dataset(read(source, reading))


def read(source: object, reading: Reading) -> LabelledData:
    """Read and validate any source. Data that is all in files remembers where they are."""
    if not isinstance(source, str | os.PathLike):
        return validate(memory.read(source, reading), reading)
    path = Path(source).expanduser()
    if isinstance(source, str) and source.lower() in named.NAMES and not path.exists():
        data = validate(named.read(source.lower(), reading), reading)
        return _with_source(data, reading, name=source.lower())
    if path.exists() and str(source):
        data = validate(files.read(path, reading), reading)
        return _with_source(data, reading, path=str(path.resolve()))
    raise InputError(f"There is no file or folder {str(source)!r}, and the named data sets are {listing(named.NAMES)}.")


def read_held_out(
    source: object, transform: Transform, reading: Reading, *, labels: object = None, split: str | None = None
) -> LabelledData:
    """Read a test set with the training set's options and fitted transform. `labels` and `split` are its own."""
    if isinstance(source, Dataset):
        data = data_of(source)
        if not _transformed_alike(data.transform, transform):
            raise InputError(
                "The held-out Dataset was not transformed like the training set. Pass its source, or its (x, y), "
                "as `against`, so that the training set's transform is applied to it."
            )
        return data
    if isinstance(source, tuple) and len(source) == 2:
        source, labels = source
    options = replace(options_from(transform.options), labels=labels, split=split)
    return read(source, replace(reading, options=options, fitted=transform, notes=[]))


def reread(source: Source, reading: Reading, moved: str | os.PathLike[str] | None = None) -> LabelledData:
    """Read a recorded source again, from where it was or from where it has `moved`."""
    options = options_from(source.options)
    if moved is None and source.name is not None:
        reading = replace(reading, options=options)
        return validate(named.read(source.name, reading), reading)
    if moved is None and not Path(source.location).exists():
        raise InputError(f"The audited data is no longer at {source.path}. Say where it is now with --data.")
    if moved is not None and source.path is not None and isinstance(options.labels, str):
        moved_labels = Path(moved, os.path.relpath(options.labels, source.path)).resolve()
        if moved_labels.exists():
            options = replace(options, labels=str(moved_labels))
    return read(moved or source.location, replace(reading, options=options))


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
    source = Source(name=name, path=path, options=source_options(reading, labels_path, excluded))
    return replace(data, source=source)


def _transformed_alike(one: Transform, other: Transform) -> bool:
    return (
        one.mean == other.mean
        and one.std == other.std
        and one.unit_norm == other.unit_norm
        and one.categories == other.categories
    )
