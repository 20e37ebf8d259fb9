"""Parquet and Arrow files, written with their schema and its metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from wiggleroom._core.types import Array
from wiggleroom.cleaning.arrow_edits import column_number, has_int96, with_cells
from wiggleroom.data.tables import parquet
from wiggleroom.data.tables.arrow_tables import saved_range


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
        if self._path.suffix.lower() in parquet.SUFFIXES:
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
        int96 = has_int96(self._path)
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
