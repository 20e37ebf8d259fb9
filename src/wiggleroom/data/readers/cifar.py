"""CIFAR-10 and CIFAR-100: the Python batches and the binary batches, unpacked or in their archive."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw, check_size, reading_as
from wiggleroom.data.readers.pickles import load_dict
from wiggleroom.data.reading import Reading

_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_PIXELS = 3 * 32 * 32


def read_folder(folder: Path, reading: Reading) -> Raw | None:
    for home in (folder, *sorted(folder.glob("cifar-10*"))):
        if home.is_dir() and any(_BATCH.fullmatch(path.name) and path.is_file() for path in home.iterdir()):
            return _read({path.name: path.read_bytes for path in home.iterdir() if path.is_file()}, home, reading)
    return None


def read_file(path: Path, reading: Reading) -> Raw | None:
    if _BATCH.fullmatch(path.name):
        beside = {other.name: other.read_bytes for other in path.parent.iterdir() if not _BATCH.fullmatch(other.name)}
        return _read(beside | {path.name: path.read_bytes}, path.parent, reading)
    if not re.fullmatch(r"cifar-100?-(python|binary)\.tar\.gz", path.name):
        return None
    contents = {}
    with reading_as("a CIFAR archive", path), tarfile.open(path) as archive:
        for member in archive:
            check_size(member.size // _PIXELS, [_PIXELS], 1)
            if member.isfile() and (file := archive.extractfile(member)):
                contents[PurePosixPath(member.name).name] = file.read()
    return _read({name: data.__bytes__ for name, data in contents.items()}, path, reading)


def _read(files: dict[str, Callable[[], bytes]], where: Path, reading: Reading) -> Raw:
    splits: dict[str, list[str]] = {}
    for name in sorted(filter(_BATCH.fullmatch, files), key=lambda name: (len(name), name)):
        if not (name.endswith(".bin") and name.removesuffix(".bin") in files):
            splits.setdefault("test" if name.startswith("test") else "train", []).append(name)
    batches = splits[reading.choose_split(list(splits), where)]
    if batches[0].startswith("data_batch") and len(batches) != 5:
        reading.notes.append(f"CIFAR-10 has five training batches, and only these were read: {listing(batches)}.")
    kind = reading.label_column or "fine_labels"
    if kind not in ("labels", "fine_labels", "coarse_labels"):
        raise InputError(f"--label-column {kind}: CIFAR-100 has fine_labels and coarse_labels.")
    parts = []
    for name in batches:
        with reading_as("a CIFAR batch", where / name):
            parse = _binary if name.endswith(".bin") else _pickled
            pixels, labels = parse(files[name](), where / name, kind == "coarse_labels")
            if pixels.dtype != np.uint8 or labels.dtype.kind not in "iu" or pixels.shape != (len(labels), _PIXELS):
                raise ValueError(f"it has {labels.shape} labels for {pixels.dtype} data of shape {pixels.shape}")
            if labels.min() < 0 or labels.max() >= (10 if "batch" in name else 100):
                raise ValueError(f"its labels run from {labels.min()} to {labels.max()}")
        parts.append((pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels))
    images, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Raw(images, labels, class_names=_names(files, where, "coarse" if kind == "coarse_labels" else "fine"))


def _binary(data: bytes, path: Path, coarse: bool) -> tuple[Array, Array]:
    label_bytes = 1 if "batch" in path.name else 2
    if not data or len(data) % (label_bytes + _PIXELS):
        raise ValueError(f"its {len(data):,} bytes are not whole records of {label_bytes + _PIXELS:,}")
    records = np.frombuffer(data, np.uint8).reshape(-1, label_bytes + _PIXELS)
    return records[:, label_bytes:], records[:, 0 if coarse else label_bytes - 1]


def _pickled(data: bytes, path: Path, coarse: bool) -> tuple[Array, Array]:
    batch = load_dict(data, path)
    labels = batch["labels"] if "labels" in batch else batch["coarse_labels" if coarse else "fine_labels"]
    return batch["data"], np.fromiter(labels, np.int64)


def _names(files: dict[str, Callable[[], bytes]], where: Path, grain: str) -> list[str] | None:
    for name in ("batches.meta", "meta", "batches.meta.txt", f"{grain}_label_names.txt"):
        if name in files:
            with reading_as("CIFAR's list of classes", where / name):
                if name.endswith(".txt"):
                    return files[name]().decode().split()
                meta = load_dict(files[name](), where / name)
                names = meta.get("label_names") or meta[f"{grain}_label_names"]
                return [as_text(text.strip()) for text in names]
    return None
