"""`wiggleroom.load`: finds the reader for a source, and reads it again for later commands."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.dataset import Dataset, data_of
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.provenance import Source, Transform
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import files, memory, named
from wiggleroom.data.reading import NoSplitError, Reading, SplitChoice
from wiggleroom.data.same_rows import are_same_rows, have_same_content
from wiggleroom.data.split_names import NO_SPLITS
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


def read(source: object, reading: Reading, *, taken: str | None = None) -> LabelledData:
    """Read and validate any source. Data that is all in files remembers where they are.

    The split `taken` is read only if it is asked for.
    """
    reading = replace(reading, splits=SplitChoice(taken))
    if not isinstance(source, str | os.PathLike):
        return _validated(memory.read(source, reading), reading)
    if _is_name(source):
        return _read_named(str(source).lower(), reading)
    path = Path(source).expanduser()
    if path.exists() and str(source):
        data = _validated(files.read(path, reading), reading)
        return _with_source(data, reading, path=str(path.resolve()))
    raise InputError(f"There is no file or folder {str(source)!r}, and the named data sets are {listing(named.NAMES)}.")


def read_held_out(
    source: object,
    data: LabelledData,
    reading: Reading,
    *,
    labels: object = None,
    split: str | None = None,
    data_source: object = None,
) -> LabelledData:
    """Read a test set with the options and fitted transform of `data`, and never the same rows.

    `labels` and `split` are its own. `data_source` is what `data` was read from, if that is still at hand.
    """
    data_place = data.source.location if data.source else _place(data_source)
    if isinstance(source, Dataset):
        held_out = _loaded_alike(source, data)
        place = held_out.source.location if held_out.source else None
        if place is not None and are_same_rows(data, data_place, held_out, place):
            raise _same_rows_error(held_out, place)
        return _noting_a_copy(held_out, data)
    if isinstance(source, tuple) and len(source) == 2:
        source, labels = source
    place = _place(source)
    options = replace(options_from(data.transform.options), labels=labels, split=split)

    def read_without(taken: str | None) -> LabelledData:
        return read(source, replace(reading, options=options, fitted=data.transform, notes=[]), taken=taken)

    same_source = source is data_source if place is None else place == data_place
    held_out = read_without(data.transform.split if same_source and labels is None else None)
    other_object = place is None and not same_source and not isinstance(data_source, Dataset)
    if other_object or not are_same_rows(data, data_place, held_out, place):
        return _noting_a_copy(held_out, data)
    if split is None and held_out.transform.split not in (None, NO_SPLITS):
        return _noting_a_copy(read_without(held_out.transform.split), data)
    raise _same_rows_error(held_out, place)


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


def _place(source: object) -> str | None:
    if not isinstance(source, str | os.PathLike):
        return None
    return str(source).lower() if _is_name(source) else str(Path(source).expanduser().resolve())


def _read_named(name: str, reading: Reading) -> LabelledData:
    return _with_source(_validated(named.read(name, reading), reading), reading, name=name)


def _validated(raw: Raw, reading: Reading) -> LabelledData:
    data = validate(raw, reading)
    return replace(data, transform=data.transform.changed(split=reading.splits.chosen))


def _loaded_alike(dataset: Dataset, data: LabelledData) -> LabelledData:
    held_out = data_of(dataset)
    if not _transformed_alike(held_out.transform, data.transform):
        raise InputError(
            "The held-out Dataset was not transformed like the training set. Pass its source, or its (x, y), "
            "as `against`, so that the training set's transform is applied to it."
        )
    return held_out


def _same_rows_error(held_out: LabelledData, place: str | None) -> NoSplitError:
    where = place or "the source"
    split = held_out.transform.split
    if split in (None, NO_SPLITS):
        cause = f"{where} has no splits for --against-split to choose from. Give other rows with --against."
    else:
        cause = f"both are the split {split!r} of {where}. Choose another with --against-split."
    return NoSplitError(f"The held-out set is the same rows as the data: {cause}")


def _noting_a_copy(held_out: LabelledData, data: LabelledData) -> LabelledData:
    if not have_same_content(data, held_out):
        return held_out
    note = "The held-out samples are identical to the data's, row for row, so every one of them has a copy there."
    return replace(held_out, notes=(*held_out.notes, note))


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


def _transformed_alike(one: Transform, other: Transform) -> bool:
    return (
        one.mean == other.mean
        and one.std == other.std
        and one.unit_norm == other.unit_norm
        and one.categories == other.categories
    )
