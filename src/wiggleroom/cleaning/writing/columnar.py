"""Parquet and Arrow files, written with their schema and its metadata."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from wiggleroom._core.types import Array
from wiggleroom.data.readers.shards import read_columnar
from wiggleroom.data.tables import parquet
from wiggleroom.data.tables.arrow_tables import as_table, without_origin


class ColumnarFile:
    def __init__(self, path: Path, label_column: str | None) -> None:
        self._path = path
        self._table = without_origin(read_columnar(path))
        names = list(as_table(self._table.slice(0, 0)).with_text_names().frame.columns)
        self._column = 0 if label_column is None else names.index(label_column)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def cell(self, row: int) -> object:
        return self._table.column(self._column)[row].as_py()

    def write(self, target: Path, kept: Array, cells: Mapping[int, object]) -> None:
        table = self._table
        if cells:
            column = _relabelled(table.column(self._column), cells)
            table = table.set_column(self._column, table.field(self._column), column)
        # Slices work for every type, which Arrow's filter does not.
        runs = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2).tolist()
        table = pa.concat_tables([table.slice(start, end - start) for start, end in runs or [[0, 0]]]).combine_chunks()
        if self._path.suffix.lower() in parquet.SUFFIXES:
            self._write_parquet(table, target)
        else:
            self._write_arrow(table, target)

    def _write_parquet(self, table: pa.Table, target: Path) -> None:
        metadata = pq.read_metadata(self._path)
        if not metadata.num_rows:
            pq.write_table(table, target)
            return
        group = metadata.row_group(0)
        codec = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(group.column(0).compression, group.column(0).compression)
        pq.write_table(table, target, compression=codec, row_group_size=group.num_rows or None)

    def _write_arrow(self, table: pa.Table, target: Path) -> None:
        with self._path.open("rb") as file:
            magic = file.read(6)
        with target.open("wb") as file:
            if magic.startswith(b"FEA1"):
                feather.write_feather(table, file, version=1)
                return
            with (pa.ipc.new_file if magic == b"ARROW1" else pa.ipc.new_stream)(file, table.schema) as writer:
                writer.write_table(table)


def _relabelled(column: pa.ChunkedArray, cells: Mapping[int, object]) -> pa.Array:
    values = column.to_pylist()
    for row, cell in cells.items():
        values[row] = cell
    kind = column.type
    if not pa.types.is_dictionary(kind):
        return pa.array(values, kind)
    categories = dict.fromkeys([*column.combine_chunks().dictionary.to_pylist(), *cells.values()])
    code_of = {value: code for code, value in enumerate(categories)}
    codes = pa.array([code_of.get(value) for value in values], kind.index_type)
    return pa.DictionaryArray.from_arrays(codes, pa.array(list(categories), kind.value_type), ordered=kind.ordered)
