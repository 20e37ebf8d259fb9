"""Chooses the module that reads a table's file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import arff, arrow_files, delimited, excel, json_files, libsvm, parquet
from wiggleroom.data.tables.arrow_tables import as_table
from wiggleroom.data.tables.table import Table

ARROW_SUFFIXES = (".arrow", ".feather", ".ipc")
_TEXT_SUFFIXES = (*delimited.SUFFIXES, *json_files.SUFFIXES, *libsvm.SUFFIXES, *arff.SUFFIXES)


def is_table_file(path: Path) -> bool:
    """Whether the suffix is that of a table."""
    is_binary = path.suffix.lower() in (*excel.SUFFIXES, *parquet.SUFFIXES, *ARROW_SUFFIXES)
    return is_binary or format_suffix(path) in _TEXT_SUFFIXES


def read_table(path: Path, reading: Reading) -> Table:
    table = _read(path, reading)
    if not table.has_header:
        reading.notes.append(f"{path.name} has no header: its first row is a sample, and its columns count from 0.")
    return replace(table, path=path)


def format_suffix(path: Path) -> str:
    """In lower case, and without that of gzip or bzip2."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix


def is_libsvm(path: Path) -> bool:
    """For a file that no other format claims by its suffix."""
    suffix = format_suffix(path)
    may_be_libsvm = suffix == ".txt" or suffix not in delimited.SUFFIXES
    return suffix in libsvm.SUFFIXES or (may_be_libsvm and libsvm.is_libsvm(path))


def _read(path: Path, reading: Reading) -> Table:
    suffix = format_suffix(path)
    if suffix in excel.SUFFIXES:
        return excel.read(path, reading)
    if suffix in parquet.SUFFIXES:
        return as_table(parquet.read_arrow(path))
    if suffix in ARROW_SUFFIXES:
        return as_table(arrow_files.read_arrow(path))
    if suffix in json_files.SUFFIXES:
        return json_files.read(path, reading)
    if suffix in arff.SUFFIXES:
        return arff.read(path, reading)
    if is_libsvm(path):
        return libsvm.read(path, reading)
    if suffix in delimited.SUFFIXES:
        return delimited.read(path, reading, may_be_one_column=reading.options.labels is not None)
    raise InputError(
        f"{path} is not in a format that wiggleroom reads. Give .npz, .npy, .csv, .tsv, .xlsx, .parquet, .arrow, "
        ".feather, .json, .jsonl, .arff, .libsvm or .mat, or a folder of images, IDX files or CIFAR batches. "
        "Unpack an archive first."
    )
