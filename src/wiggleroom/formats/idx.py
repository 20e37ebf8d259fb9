"""IDX files: MNIST and its family."""

from __future__ import annotations

import gzip
import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.formats.limits import MOST_DEFLATE_RATIO, check_size, pieces, reading_as
from wiggleroom.formats.reading import FileReading, Raw

_NAME = re.compile(r"(?P<prefix>.*?)(?P<split>train|t10k|test)-images[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_folder(folder: Path, reading: FileReading) -> Raw | None:
    images = images_in(folder, reading)
    return None if images is None else _read_pair(images)


def images_in(folder: Path, reading: FileReading) -> Path | None:
    """The file of the chosen split's images, or None for another kind of folder."""
    splits: dict[str, dict[str, Path]] = {}
    paths = [*folder.glob("*ubyte*"), *folder.glob("raw/*ubyte*"), *folder.glob("*/raw/*ubyte*")]
    for path in sorted(paths, reverse=True):  # In this order a plain file replaces its gzip.
        match = _NAME.fullmatch(path.name)
        if match and path.is_file() and not path.name.startswith("."):
            split = "train" if match["split"].lower() == "train" else "test"
            data_set = str(path.parent / match["prefix"])
            splits.setdefault(split, {})[data_set] = path
    if not splits:
        return None
    chosen = reading.choose_split(list(splits), folder)
    found = list(splits[chosen].values())
    if len(found) > 1:
        raise InputError(f"{folder} holds several IDX data sets. Give one of the image files: {listing(found)}.")
    return found[0]


def is_images_file(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def read_file(path: Path, reading: FileReading) -> Raw | None:
    if not is_images_file(path):
        return None
    reading.refuse_split(path)
    return _read_pair(path)


def _read_pair(images: Path) -> Raw:
    labels = labels_beside(images)
    return Raw(read_array(images), read_array(labels))


def labels_beside(images: Path) -> Path:
    stem = images.name[: images.name.lower().rindex("-images")]
    names = [f"{stem}-labels{mark}idx1-ubyte{suffix}" for suffix in ("", ".gz") for mark in "-."]
    for name in names:
        labels = images.with_name(name)
        if labels.is_file():
            return labels
    raise InputError(f"{images} has no labels beside it: {names[0]} is missing.")


def read_array(path: Path) -> Array:
    with reading_as("an IDX file", path):
        with path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
        with closing(pieces(path, "gzip" if packed else None)) as content:
            return _parsed((piece.data for piece in content), path, packed)


def _parsed(content: Iterator[bytes], path: Path, packed: bool) -> Array:
    start = io.BytesIO(next(content, b""))
    zero, code, axes = struct.unpack(">HBB", start.read(4))
    if zero or code not in _TYPES or not 1 <= axes <= 4:
        raise InputError(f"{path} is damaged, or is not an IDX file: its first bytes are wrong.")
    shape = struct.unpack(f">{axes}I", start.read(4 * axes))
    dtype = np.dtype(_TYPES[code])
    claimed = math.prod(shape) * dtype.itemsize
    mismatch = InputError(
        f"{path} is damaged: its header claims {claimed:,} bytes of data, which is not what it holds."
    )
    if claimed > path.stat().st_size * (MOST_DEFLATE_RATIO if packed else 1):
        raise mismatch
    check_size(shape[0], shape[1:], dtype.itemsize)
    data = bytearray(start.read())  # It grows only with what is really there.
    while len(data) <= claimed and (more := next(content, b"")):
        data += more
    if len(data) != claimed:
        raise mismatch
    return np.frombuffer(data, dtype).reshape(shape)


def write_array(array: Array, target: Path) -> None:
    code = next(code for code, kind in _TYPES.items() if np.dtype(kind) == array.dtype)
    with gzip.open(target, "wb", 6) if target.suffix.lower() == ".gz" else target.open("wb") as file:
        file.write(struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape))
        file.write(array.tobytes())
