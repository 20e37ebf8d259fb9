"""NumPy's .npy and .npz files, and tensors."""

from __future__ import annotations

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.data.raw import Raw, check_size, reading_as
from wiggleroom.data.reading import Reading

MOST_DEFLATE_RATIO = 1032
_MAPPED_BYTES = 64 << 20
_KEYS = (("x", "y"), ("images", "labels"))


def from_tensors(value: Any) -> Any:
    """A tensor, or a list of them, as NumPy. Anything else is returned as it is."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return [from_tensors(item)[()] for item in value]
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def _check_header(file: IO[bytes], size: int, where: object, mapped: bool) -> None:
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{where} holds pickled Python objects, which are never loaded. Save numbers, or text with astype(str)."
        )
    if (claimed := math.prod(shape) * dtype.itemsize) > size - file.tell():
        raise InputError(f"{where} is damaged: its header claims {claimed:,} bytes, more than the file holds.")
    check_size(math.prod(shape[:1]), shape[1:], dtype.itemsize, mapped=mapped)


def read_npy(path: Path) -> Array:
    size = path.stat().st_size
    with reading_as("a .npy file", path):
        with path.open("rb") as file:
            _check_header(file, size, path, size > _MAPPED_BYTES)
        array: Array = np.load(path, mmap_mode="r" if size > _MAPPED_BYTES else None, allow_pickle=False)
    return array


def splits_of(keys: list[str]) -> dict[str, tuple[str, str | None]]:
    """The keys of each split's samples and labels. The split of plain x and y is ""."""
    spelt = {key.lower(): key for key in keys}
    found = dict[str, tuple[str, str | None]]()
    for x, y in _KEYS:
        for key, original in spelt.items():
            if key == x or key.startswith(f"{x}_") or key.endswith(f"_{x}"):
                split = key.removeprefix(x) if key.startswith(x) else key.removesuffix(x)
                partner = spelt.get(y + split if key.startswith(x) else split + y)
                found[split.strip("_")] = original, partner
    if "" in found and "train" not in found:
        found["train"] = found.pop("")
    return found


def chosen_keys(keys: list[str], where: object, reading: Reading, labelled: bool) -> tuple[str, str | None]:
    splits = {name: pair for name, pair in splits_of(keys).items() if pair[1] or labelled}
    if not splits:
        raise InputError(
            f"{where} has the keys {listing(keys) or '(none)'}. It needs x and y, X and y, images and labels, "
            "x_train and y_train, or train_images and train_labels."
        )
    return splits[reading.choose_split(list(splits), where)]


def read_npz(path: Path, reading: Reading, labels: Any) -> Raw:
    with reading_as("a .npz file", path), zipfile.ZipFile(path) as archive:

        def member(key: str | None) -> Array:
            entry = archive.getinfo(f"{key}.npy")
            with archive.open(entry) as file:
                _check_header(
                    file, min(entry.file_size, MOST_DEFLATE_RATIO * path.stat().st_size), f"{key} in {path}", False
                )
            with archive.open(entry) as file:
                return np.lib.format.read_array(file, allow_pickle=False)

        x, y = chosen_keys(
            [name.removesuffix(".npy") for name in archive.namelist()], path, reading, labels is not None
        )
        return Raw(member(x), member(y) if labels is None else labels)
