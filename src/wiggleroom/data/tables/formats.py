"""Chooses the module that reads a table's file."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import delimited, excel, parquet
from wiggleroom.data.tables.table import Table

ARROW_SUFFIXES = (".arrow", ".feather", ".ipc")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LIBSVM_SUFFIXES = (".libsvm", ".svm", ".svmlight")
_TEXT_SUFFIXES = (*delimited.SUFFIXES, *_JSON_SUFFIXES, *_LIBSVM_SUFFIXES, ".arff")


def is_table_file(path: Path) -> bool:
    """Whether the suffix is that of a table."""
    is_binary = path.suffix.lower() in (*excel.SUFFIXES, *parquet.SUFFIXES, *ARROW_SUFFIXES)
    return is_binary or _suffix(path) in _TEXT_SUFFIXES


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix


def read_table(path: Path, reading: Reading) -> Table:
    suffix = _suffix(path)
    if suffix in excel.SUFFIXES:
        return excel.read(path, reading)
    if suffix in parquet.SUFFIXES:
        return parquet.read(path)
    if suffix in delimited.SUFFIXES:
        return delimited.read(path, reading, may_be_one_column=reading.options.labels is not None)
    raise InputError(
        f"{path} is not in a format that wiggleroom reads. Give .npz, .npy, .csv, .tsv, .xlsx, .parquet or .mat, "
        "or a folder of images, IDX files or CIFAR batches. Unpack an archive first."
    )
