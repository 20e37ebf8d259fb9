"""Chooses the module that reads a table's file."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import delimited, excel, parquet
from wiggleroom.data.tables.table import Table


def read_table(path: Path, reading: Reading) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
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
