"""NumPy's files, sparse matrices and IDX."""

from __future__ import annotations

import gzip
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.cleaning.edit import Edit, relabelled_array
from wiggleroom.data.phrases import itemised
from wiggleroom.data.raw import reading_as
from wiggleroom.data.readers import idx
from wiggleroom.data.readers.array_keys import choose_keys
from wiggleroom.data.readers.arrays import SPARSE_KEYS, read_npy
from wiggleroom.data.reading import Reading
from wiggleroom.data.split_names import kind_of

_BLOCK_BYTES = 1 << 26


def write_array_file(source: Path, target: Path, edit: Edit, reading: Reading, notes: list[str]) -> None:
    if source.suffix.lower() == ".npy":
        _write_rows(read_npy(source), np.flatnonzero(edit.kept), target)
        return
    with zipfile.ZipFile(source) as archive:
        if {name.removesuffix(".npy") for name in archive.namelist()} >= SPARSE_KEYS:
            _write_sparse(source, target, edit)
        else:
            _write_npz(archive, target, edit, reading, notes)


def write_npy(array: Array, target: Path) -> None:
    with target.open("wb") as file:
        np.save(file, array, allow_pickle=False)


def _write_rows(array: Array, rows: Array, target: Path) -> None:
    """In blocks, since a memory-mapped array need not fit."""
    header = {
        "descr": np.lib.format.dtype_to_descr(array.dtype),
        "fortran_order": False,
        "shape": (len(rows), *array.shape[1:]),
    }
    step = max(1, _BLOCK_BYTES // array[:1].nbytes)
    with target.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), step):
            file.write(array[rows[start : start + step]].tobytes())


def _write_sparse(source: Path, target: Path, edit: Edit) -> None:
    from scipy.sparse import load_npz, save_npz

    matrix = load_npz(source)
    by_row = matrix.tocsr()  # type: ignore[misc]  # The stubs lack it for the common base class.
    with target.open("wb") as file:
        save_npz(file, by_row[np.flatnonzero(edit.kept)].asformat(matrix.format))


def _write_npz(archive: zipfile.ZipFile, target: Path, edit: Edit, reading: Reading, notes: list[str]) -> None:
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    keys = choose_keys(names, archive.filename, reading, labels_given=reading.options.labels is not None)
    others = []
    with zipfile.ZipFile(target, "w") as out:
        for name, entry in zip(names, archive.infolist(), strict=True):
            is_per_row = name in keys or (
                kind_of(name.lower()) in (None, kind_of(keys.samples.lower()) or "train")
                and _length(archive, entry) == len(edit.kept)
            )
            copy = zipfile.ZipInfo(entry.filename, entry.date_time)
            copy.compress_type = entry.compress_type
            with archive.open(entry) as member, out.open(copy, "w", force_zip64=True) as file:
                if not is_per_row:
                    shutil.copyfileobj(member, file)
                    continue
                with reading_as("an array without pickled objects, so its rows cannot be dropped", name):
                    array = np.lib.format.read_array(member, allow_pickle=False)
                array = relabelled_array(array, edit) if name == keys.labels else array[edit.kept]
                np.lib.format.write_array(file, array, allow_pickle=False)
            if is_per_row and name not in keys:
                others.append(name)
    if others:
        notes.append(f"The same rows are dropped from the {itemised('array', others)}.")


def _length(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> int | None:
    if not entry.filename.endswith(".npy"):
        return None
    with archive.open(entry) as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, _ = (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(file)
    return shape[0] if shape else None


def write_idx(array: Array, target: Path) -> None:
    code = next(code for code, kind in idx.TYPES.items() if np.dtype(kind) == array.dtype)
    with gzip.open(target, "wb", 6) if target.suffix.lower() == ".gz" else target.open("wb") as file:
        file.write(struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape))
        file.write(array.tobytes())


def write_packed(plain: Path, target: Path) -> None:
    target.write_bytes(gzip.compress(plain.read_bytes(), 6))


def write_samples(x: Array, y: Array, target: Path) -> None:
    """Texts become an array of str, and images in memory one of pixels."""
    if x.dtype == object:
        samples = [np.asarray(sample) for sample in x]
        if len({sample.shape for sample in samples}) > 1 or samples[0].dtype.kind in "OS":
            raise InputError("These images came from memory, and fit no one array. Take them from wiggleroom.cleaned.")
        x = np.stack(samples)
    with target.open("wb") as file:
        np.savez(file, x=x, y=y)


def write_frame(frame: pd.DataFrame, labels: Array | None, target: Path) -> None:
    """`labels` are those that were given apart from it."""
    if labels is not None:
        frame = frame.assign(**{"cleaned_label" if "label" in frame else "label": labels})
    try:
        frame.rename(columns=str).to_parquet(target)
    except pa.ArrowException as error:
        raise InputError(f"Parquet cannot hold this table: {error}. Take it from wiggleroom.cleaned.") from error
