"""A table in one file, or in several that follow one another."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import arrow
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables import arrow_files, parquet
from wiggleroom.data.tables.formats import ARROW_SUFFIXES, read_table
from wiggleroom.data.tables.roles import split_table

_SHARD_COUNT = re.compile(r"-\d{5}-of-(\d{5})")


def is_columnar(path: Path) -> bool:
    """Parquet and Arrow files, which may hold images and class names."""
    return path.suffix.lower() in (*parquet.SUFFIXES, *ARROW_SUFFIXES)


def read(paths: list[Path], reading: Reading, labels: object) -> Raw:
    """The files are of one format."""
    _report_absent_shards(paths, reading)
    if is_columnar(paths[0]):
        parts = [read_columnar(path) for path in paths]
        _refuse_other_columns(paths, [part.column_names for part in parts])
        return arrow.read(pa.concat_tables(parts), reading, labels, paths[0].parent)
    tables = [read_table(path, reading) for path in paths]
    table = tables[0]
    if len(tables) > 1:
        _refuse_other_columns(paths, [list(part.frame.columns) for part in tables])
        table = replace(table, frame=pd.concat([part.frame for part in tables], ignore_index=True))
    return split_table(table, reading, labels)


def read_columnar(path: Path) -> pa.Table:
    return parquet.read_arrow(path) if path.suffix.lower() in parquet.SUFFIXES else arrow_files.read_arrow(path)


def _refuse_other_columns(paths: list[Path], columns: list[list[str]]) -> None:
    for path, names in zip(paths, columns, strict=True):
        if set(names) != set(columns[0]):
            raise InputError(
                f"{paths[0]} and {path.name} are not parts of one table: the one has the columns "
                f"{listing(columns[0], 4)}, and the other {listing(names, 4)}. Give one file as the data."
            )


def _report_absent_shards(paths: list[Path], reading: Reading) -> None:
    count = _SHARD_COUNT.search(paths[0].name)
    if count and len(paths) < int(count[1]):
        reading.notes.append(f"Read only {len(paths)} of the {int(count[1])} shards that {paths[0].name} speaks of.")
