"""Chooses the reader for a file or a folder."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import Raw, reading_as
from wiggleroom.data.readers import arrays, cifar, class_folders, idx, listed_images, shards, svhn
from wiggleroom.data.readers.given_labels import given_labels, label_table
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import parquet
from wiggleroom.data.tables.formats import read_table
from wiggleroom.data.tables.roles import split_table

# Formats that are known by the names of their files, and hold labels. Each gives None for what is not its own.
_FOLDER_READERS = (idx.read_folder, cifar.read_folder, svhn.read_folder, shards.read_folder)
_FILE_READERS = (idx.read_file, cifar.read_file)


def read(path: Path, reading: Reading) -> Raw:
    with reading_as("a readable data set", path):
        return _read_folder(path, reading) if path.is_dir() else _read_file(path, reading)


def _read_folder(path: Path, reading: Reading) -> Raw:
    for reader in _FOLDER_READERS:
        raw = reader(path, reading)
        if raw is not None:
            return _relabelled(raw, reading)
    labels = reading.options.labels
    if labels is None:
        return class_folders.read(path, reading)
    if not isinstance(labels, str | os.PathLike):
        raise InputError("The labels of a folder of images must be a file: a table of file names and labels.")
    return listed_images.read(path, label_table(Path(labels), reading), reading)


def _read_file(path: Path, reading: Reading) -> Raw:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return arrays.read_npz(path, reading, given_labels(reading))
    for reader in _FILE_READERS:
        raw = reader(path, reading)
        if raw is not None:
            return _relabelled(raw, reading)
    reading.refuse_split(path)
    if suffix == ".npy":
        if reading.options.labels is None:
            raise InputError(f"{path} holds samples only. Give their labels with --labels FILE.")
        return Raw(arrays.read_npy(path), given_labels(reading))
    if suffix == ".mat":
        return _relabelled(svhn.read_file(path), reading)
    if suffix in parquet.SUFFIXES:
        return shards.read_files([path], reading, given_labels(reading))
    return split_table(read_table(path, reading), reading, given_labels(reading))


def _relabelled(raw: Raw, reading: Reading) -> Raw:
    if reading.options.labels is None:
        return raw
    labels = given_labels(reading)
    reading.notes.append("The labels given replace the data's own.")
    return replace(raw, labels=labels, class_names=None)
