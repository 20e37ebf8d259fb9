"""CIFAR-10 and CIFAR-100: the Python batches and the binary batches, unpacked or in their archive."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw, check_size, reading_as
from wiggleroom.data.readers.pickles import load_dict
from wiggleroom.data.reading import Reading
from wiggleroom.data.unpacking import refuse_bomb

_Files: TypeAlias = Mapping[str, Path | bytes]  # by name: on disk, or out of an archive

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_ARCHIVE = re.compile(r"cifar-100?-(python|binary)\.tar\.gz")
_PIXELS = 3 * 32 * 32


class _Batch(NamedTuple):
    pixels: Array  # (samples, _PIXELS), one colour after another
    labels: Array


def read_folder(folder: Path, reading: Reading) -> Raw | None:
    for candidate in (folder, *sorted(folder.glob("cifar-10*"))):
        if not candidate.is_dir():
            continue
        if any(_BATCH.fullmatch(path.name) and path.is_file() for path in candidate.iterdir()):
            files = {path.name: path for path in candidate.iterdir() if path.is_file()}
            return _read(files, candidate, reading)
    return None


def read_file(path: Path, reading: Reading) -> Raw | None:
    if _BATCH.fullmatch(path.name):
        beside = {other.name: other for other in path.parent.iterdir() if not _BATCH.fullmatch(other.name)}
        return _read(beside | {path.name: path}, path.parent, reading)
    if _ARCHIVE.fullmatch(path.name):
        return _read(_unpacked(path), path, reading)
    return None


def _unpacked(path: Path) -> _Files:
    files = {}
    with reading_as("a CIFAR archive", path), tarfile.open(path) as archive:
        for member in archive:
            refuse_bomb(member.offset_data + member.size, path)
            check_size(member.size // _PIXELS, [_PIXELS], 1)
            file = archive.extractfile(member) if member.isfile() else None
            if file is not None:
                files[PurePosixPath(member.name).name] = file.read()
    return files


def _content(file: Path | bytes) -> bytes:
    return file.read_bytes() if isinstance(file, Path) else file


def _read(files: _Files, where: Path, reading: Reading) -> Raw:
    names = _batches_of_split(files, where, reading)
    label_column = reading.label_column or "fine_labels"
    reading.applied.add("label_column")
    if label_column not in ("labels", "fine_labels", "coarse_labels"):
        raise InputError(f"--label-column {label_column}: CIFAR-100 has fine_labels and coarse_labels.")
    grain = "coarse" if label_column == "coarse_labels" else "fine"
    batches = [_read_batch(files[name], where / name, grain) for name in names]
    images = np.concatenate([batch.pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for batch in batches])
    labels = np.concatenate([batch.labels for batch in batches])
    return Raw(images, labels, class_names=_class_names(files, where, grain))


def _batches_of_split(files: _Files, where: Path, reading: Reading) -> list[str]:
    splits: dict[str, list[str]] = {}
    for name in sorted(filter(_BATCH.fullmatch, files), key=lambda name: (len(name), name)):
        has_python_twin = name.endswith(".bin") and name.removesuffix(".bin") in files
        if not has_python_twin:
            split = "test" if name.startswith("test") else "train"
            splits.setdefault(split, []).append(name)
    names = splits[reading.choose_split(list(splits), where)]
    if names[0].startswith("data_batch") and len(names) != 5:
        reading.notes.append(f"CIFAR-10 has five training batches, and only these were read: {listing(names)}.")
    return names


def _read_batch(file: Path | bytes, path: Path, grain: str) -> _Batch:
    is_cifar10 = "batch" in path.name
    with reading_as("a CIFAR batch", path):
        if path.name.endswith(".bin"):
            pixels, labels = _parse_binary(_content(file), is_cifar10, grain)
        else:
            pixels, labels = _parse_pickle(_content(file), path, grain)
        if pixels.dtype != np.uint8 or labels.dtype.kind not in "iu" or pixels.shape != (len(labels), _PIXELS):
            raise ValueError(f"it has {labels.shape} labels for {pixels.dtype} data of shape {pixels.shape}")
        if labels.min() < 0 or labels.max() >= (10 if is_cifar10 else 100):
            raise ValueError(f"its labels run from {labels.min()} to {labels.max()}")
    return _Batch(pixels, labels)


def _parse_binary(data: bytes, is_cifar10: bool, grain: str) -> _Batch:
    """A record begins with its label, or in CIFAR-100 with the coarse one and the fine one."""
    label_bytes = 1 if is_cifar10 else 2
    record_bytes = label_bytes + _PIXELS
    if not data or len(data) % record_bytes:
        raise ValueError(f"its {len(data):,} bytes are not whole records of {record_bytes:,}")
    records = np.frombuffer(data, np.uint8).reshape(-1, record_bytes)
    label_at = 0 if grain == "coarse" else label_bytes - 1
    return _Batch(records[:, label_bytes:], records[:, label_at])


def _parse_pickle(data: bytes, path: Path, grain: str) -> _Batch:
    batch = cast(dict[str, Array], load_dict(data, path))  # Anything else fails as damage.
    labels = batch["labels" if "labels" in batch else f"{grain}_labels"]
    return _Batch(batch["data"], np.fromiter(labels, np.int64))


def _class_names(files: _Files, where: Path, grain: str) -> list[str] | None:
    for name in ("batches.meta", "meta", "batches.meta.txt", f"{grain}_label_names.txt"):
        if name not in files:
            continue
        with reading_as("CIFAR's list of classes", where / name):
            data = _content(files[name])
            if name.endswith(".txt"):
                return data.decode().split()
            meta = cast(dict[str, list[str | bytes]], load_dict(data, where / name))
            names = meta.get("label_names") or meta[f"{grain}_label_names"]
            return [as_text(text.strip()) for text in names]
    return None
