"""Writes Parquet and Arrow files with their schema, its metadata, and the ids that pandas saved as a range."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from wiggleroom._core.types import Array
from wiggleroom.formats.columnar.reading import column_number, is_parquet, read_columnar, saved_range


def _has_int96(path: Path) -> bool:
    """Whether this is a Parquet file with times as Spark and Impala write them."""
    return is_parquet(path) and any(column.physical_type == "INT96" for column in pq.read_metadata(path).schema)


def whole_table(path: Path) -> pa.Table:
    """Arrow holds an INT96 time in nanoseconds, which end in 2262, or in microseconds. This takes the one that fits."""
    table = read_columnar(path)
    if _has_int96(path):
        with pq.ParquetFile(path) as file:
            for number, field in enumerate(file.schema_arrow):
                if pa.types.is_timestamp(field.type) and field.type != table.field(number).type:
                    fine, coarse = file.read([field.name]).column(0), table.column(number)
                    nanoseconds, microseconds = (c.cast(pa.int64()).fill_null(0).to_numpy() for c in (fine, coarse))
                    if np.array_equal(nanoseconds // 1000, microseconds):
                        table = table.set_column(number, field, fine)
    return table


def with_cells(table: pa.Table, number: int, cells: Mapping[int, object]) -> pa.Table:
    column = table.column(number)
    values = column.to_pylist()
    for row, cell in cells.items():
        values[row] = cell
    kind = column.type
    if not pa.types.is_dictionary(kind):
        return table.set_column(number, table.field(number), pa.array(values, kind))
    categories = dict.fromkeys([*column.combine_chunks().dictionary.to_pylist(), *cells.values()])
    code_of = {value: code for code, value in enumerate(categories)}
    codes = pa.array([code_of.get(value) for value in values], kind.index_type)
    changed = pa.DictionaryArray.from_arrays(codes, pa.array(list(categories), kind.value_type), ordered=kind.ordered)
    return table.set_column(number, table.field(number), changed)


def with_ids_as_column(shards: Sequence[pa.Table]) -> list[pa.Table]:
    """A range cannot lose a row. One that has no name and only counts the rows, of a shard or of all, is no id."""
    ranges = [index for shard in shards if (index := saved_range(shard)) is not None]
    starts = np.cumsum([0, *map(len, shards)]).tolist()
    if len(ranges) < len(shards) or all(
        index.name is None and index.step == 1 and index.start in (0, start)
        for index, start in zip(ranges, starts, strict=False)
    ):
        return list(shards)
    return [_with_index(shard, index) for shard, index in zip(shards, ranges, strict=True)]


def _with_index(table: pa.Table, index: pd.RangeIndex) -> pa.Table:
    is_free = index.name is not None and str(index.name) not in table.column_names
    name = str(index.name) if is_free else "__index_level_0__"
    about = table.schema.pandas_metadata
    about["index_columns"] = [name]
    about["columns"].append(
        {"name": index.name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    )
    metadata = table.schema.metadata | {b"pandas": json.dumps(about)}
    return table.append_column(name, pa.array(index.to_numpy(np.int64))).replace_schema_metadata(metadata)


class ColumnarFile:
    def __init__(self, path: Path, table: pa.Table, column: str | None) -> None:
        self._path = path
        self._table = table
        self._column = 0 if column is None else column_number(table, column)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def cell(self, row: int) -> object:
        return self._table.column(self._column)[row].as_py()

    def spelt(self, text: str, row: int) -> object:
        return text

    def write(self, target: Path, kept: Array, cells: Mapping[int, object]) -> None:
        table = with_cells(self._table, self._column, cells) if cells else self._table
        # Slices work for every type, which Arrow's filter does not.
        runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2).tolist()
        table = pa.concat_tables([table.slice(start, end - start) for start, end in runs or [[0, 0]]]).combine_chunks()
        if saved_range(self._table) is not None and not kept.all():  # It counted the rows, and does so again.
            about = table.schema.pandas_metadata
            about["index_columns"][0] |= {"start": 0, "stop": table.num_rows}
            table = table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(about)})
        if is_parquet(self._path):
            self._write_parquet(table, target)
        else:
            self._write_arrow(table, target)

    def _write_parquet(self, table: pa.Table, target: Path) -> None:
        metadata = pq.read_metadata(self._path)
        own = (metadata.metadata or {}) | (table.schema.metadata or {})
        own.pop(b"ARROW:schema", None)
        table = table.replace_schema_metadata(own or None)
        group = metadata.row_group(0) if metadata.num_rows else None
        codec = group.column(0).compression if group else "SNAPPY"
        codec = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec)
        int96 = _has_int96(self._path)
        with pq.ParquetWriter(target, table.schema, compression=codec, use_deprecated_int96_timestamps=int96) as writer:
            if group and table.num_rows:  # `datasets` cannot load an empty row group.
                writer.write_table(table, group.num_rows or None)

    def _write_arrow(self, table: pa.Table, target: Path) -> None:
        with self._path.open("rb") as file:
            magic = file.read(6)
        with target.open("wb") as file:
            if magic.startswith(b"FEA1"):
                feather.write_feather(table, file, version=1)
                return
            with (pa.ipc.new_file if magic == b"ARROW1" else pa.ipc.new_stream)(file, table.schema) as writer:
                writer.write_table(table)
