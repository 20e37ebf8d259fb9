"""Chooses the reader for a file or a folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import Raw, reading_as
from wiggleroom.data.readers import arrays, cifar, class_folders, idx, listed_images, saved_datasets, shards, svhn
from wiggleroom.data.readers.given_labels import given_labels
from wiggleroom.data.readers.layouts import ClassFolders, ListedImages, find_layout
from wiggleroom.data.readers.walking import walk
from wiggleroom.data.reading import Reading

# Formats that are known by the names of their files, and hold labels. Each gives None for what is not its own.
_FOLDER_READERS = (idx.read_folder, cifar.read_folder, svhn.read_folder)
_FILE_READERS = (idx.read_file, cifar.read_file)


def read(path: Path, reading: Reading) -> Raw:
    with reading_as("a readable data set", path):
        return _read_folder(path, reading) if path.is_dir() else _read_file(path, reading)


def _read_folder(path: Path, reading: Reading) -> Raw:
    for reader in _FOLDER_READERS:
        raw = reader(path, reading)
        if raw is not None:
            return _relabelled(raw, reading)
    saved = saved_datasets.arrow_files(path, reading)
    if saved is not None:
        return _relabelled(shards.read(saved, reading, labels=None), reading)
    contents = walk(path)
    layout = find_layout(path, contents, reading)
    if isinstance(layout, ClassFolders):
        return class_folders.read(contents, layout.prefix, reading)
    if isinstance(layout, ListedImages):
        return listed_images.read(path, contents, layout, reading)
    return _relabelled(shards.read(layout.files, reading, labels=None), reading)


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
    return shards.read([path], reading, given_labels(reading))


def _relabelled(raw: Raw, reading: Reading) -> Raw:
    if reading.options.labels is None:
        return raw
    labels = given_labels(reading)
    reading.notes.append("The labels given replace the data's own.")
    return replace(raw, labels=labels, class_names=None)
