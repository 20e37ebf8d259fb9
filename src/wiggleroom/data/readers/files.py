"""Chooses the reader for a file or a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import Raw, reading_as
from wiggleroom.data.readers import arrays, cifar, folders, idx, parquet, svhn
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import delimited, excel
from wiggleroom.data.tables.columns import label_column, named, split_table

_TEXT = (".csv", ".tsv", ".txt", ".tab", ".data")


def read(path: Path, reading: Reading) -> Raw:
    with reading_as("a readable data set", path):
        return _folder(path, reading) if path.is_dir() else _file(path, reading)


def _folder(path: Path, reading: Reading) -> Raw:
    for reader in (idx, cifar, svhn, parquet):
        if (raw := reader.read_folder(path, reading)) is not None:
            return relabelled(raw, reading)
    labels = reading.options.labels
    if labels is None:
        return folders.read_classes(path, reading)
    if not isinstance(labels, str | os.PathLike):
        raise InputError("The labels of a folder of images must be a file: a table of file names and labels.")
    return folders.read_listed(path, _label_table(Path(labels), reading), reading)


def _file(path: Path, reading: Reading) -> Raw:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.read_npz(path, reading, given_labels(reading))
    for reader in (idx, cifar):
        if (raw := reader.read_file(path, reading)) is not None:
            return relabelled(raw, reading)
    reading.refuse_split(path)
    if suffix == ".npy":
        if reading.options.labels is None:
            raise InputError(f"{path} holds samples only. Give their labels with --labels FILE.")
        return Raw(arrays.read_npy(path), given_labels(reading))
    if suffix == ".mat":
        return relabelled(svhn.read_file(path), reading)
    if suffix in parquet.SUFFIXES:
        return parquet.read_files([path], reading, given_labels(reading))
    return split_table(_table(path, reading), reading, given_labels(reading))


def _table(path: Path, reading: Reading, least_columns: int = 2) -> Any:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return excel.read_frame(path, reading)
    if suffix in parquet.SUFFIXES:
        return parquet.read_frame(path)
    if suffix in _TEXT:
        return delimited.read_frame(path, reading, least_columns if reading.options.labels is None else 1)
    raise InputError(
        f"{path} is not in a format that wiggleroom reads. Give .npz, .npy, .csv, .tsv, .xlsx, .parquet or .mat, "
        "or a folder of images, IDX files or CIFAR batches. Unpack an archive first."
    )


def _label_table(path: Path, reading: Reading) -> Any:
    if not path.expanduser().is_file():
        raise InputError(f"--labels: there is no file {str(path)!r}.")
    return named(_table(path.expanduser(), reading))


def given_labels(reading: Reading) -> Any:
    """The labels of --labels, one for each row in order, or None."""
    labels = reading.options.labels
    if not isinstance(labels, str | os.PathLike):
        labels = labels.toarray() if hasattr(labels, "toarray") else labels
        return arrays.from_tensors(labels)
    path = Path(labels).expanduser()
    if path.is_file() and path.suffix.lower() == ".npy":
        return arrays.read_npy(path)
    frame = _label_table(path, reading)
    return frame.iloc[:, 0] if len(frame.columns) == 1 else frame[label_column(frame, reading)]


def relabelled(raw: Raw, reading: Reading) -> Raw:
    if reading.options.labels is not None:
        raw.labels = given_labels(reading)
        raw.class_names = None
        reading.notes.append("The labels given replace the data's own.")
    return raw
