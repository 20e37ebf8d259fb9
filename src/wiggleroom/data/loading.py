"""`wiggleroom.load`: finds the reader for a source, and reads it again for later commands."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom._core.types import Json
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.options import Options, Reading
from wiggleroom.data.readers import files, memory, named
from wiggleroom.data.validate import validate


def load(
    source: Any, labels: Any = None, *, quiet: bool = False, threads: int | None = None, **options: Any
) -> Dataset:
    """Read and check labelled data.

    `source` is a path, a name such as "digits", an array or tensor, a DataFrame, or a PyTorch or Hugging Face
    data set. `labels` is an array or a file, for sources that hold none. The keywords mirror the command's
    reading options: label_column, split, sheet, decimal, shape, scale, size, fit, standardize, unit_norm,
    id_column, show_column, ignore_columns, categorical, missing, exclude and strict.
    """
    return read(source, Reading(Options.of(options | {"labels": labels}), Progress(quiet), thread_count(threads)))


def read(source: Any, reading: Reading) -> Dataset:
    labels = reading.options.labels
    if not isinstance(source, str | os.PathLike):
        return validate(memory.read(source, reading), reading)
    path = Path(source).expanduser()
    if isinstance(source, str) and source.lower() in named.NAMES and not path.exists():
        raw = named.read(source.lower(), reading)
        origin = {"name": source.lower()}
    elif path.exists() and str(source):
        raw = files.read(path, reading)
        origin = {"path": str(path.resolve())}
    else:
        raise InputError(
            f"There is no file or folder {str(source)!r}, and the named data sets are {listing(named.NAMES)}."
        )
    data = validate(raw, reading)
    if labels is not None and not isinstance(labels, str | os.PathLike):
        return data
    excluded = np.flatnonzero(data._table["status"] == "excluded").tolist()
    stored = replace(reading.options, labels=labels and str(Path(labels).expanduser().resolve()), exclude=excluded)
    return replace(data, _source=origin | {"options": vars(stored)})


def read_held_out(source: Any, transform: Json, reading: Reading, own: Json | None = None) -> Dataset:
    """Read a test set with the training set's options and fitted transform. `own` holds options of its own."""
    if isinstance(source, Dataset):
        if any(source._transform.get(key) != transform.get(key) for key in ("mean", "std", "unit_norm", "categories")):
            raise InputError(
                "The held-out Dataset was not transformed like the training set. Pass its source, or its (x, y), "
                "as `against`, so that the training set's transform is applied to it."
            )
        return source
    own = {name: value for name, value in (own or {}).items() if value is not None}
    if isinstance(source, tuple) and len(source) == 2:
        source, own["labels"] = source
    return read(source, replace(reading, options=Options.of(transform["options"] | own), fitted=transform, notes=[]))


def reread(origin: Json, reading: Reading, moved: str | os.PathLike[str] | None = None) -> Dataset:
    """Read a recorded source again, from where it was or from where it has `moved`."""
    options = dict(origin["options"])
    if moved is None and "name" in origin:
        reading = replace(reading, options=Options.of(options))
        return validate(named.read(origin["name"], reading), reading)
    if moved is None and not Path(origin["path"]).exists():
        raise InputError(f"The audited data is no longer at {origin['path']}. Say where it is now with --data.")
    if moved is not None and options["labels"] and "path" in origin:
        beside = Path(moved, os.path.relpath(options["labels"], origin["path"])).resolve()
        options["labels"] = str(beside) if beside.exists() else options["labels"]
    return read(moved or origin["path"], replace(reading, options=Options.of(options)))
