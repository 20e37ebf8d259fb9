"""Arrow tables as their files hold them, with new cells and with the ids that pandas saved as a range."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wiggleroom.data.readers.shards import read_columnar
from wiggleroom.data.tables import parquet
from wiggleroom.data.tables.arrow_tables import as_table, saved_range, without_origin


def has_int96(path: Path) -> bool:
    """Whether this is a Parquet file with times as Spark and Impala write them."""
    is_parquet = path.suffix.lower() in parquet.SUFFIXES
    return is_parquet and any(column.physical_type == "INT96" for column in pq.read_metadata(path).schema)


def whole_table(path: Path) -> pa.Table:
    """Arrow holds an INT96 time in nanoseconds, which end in 2262, or in microseconds. This takes the one that fits."""
    table = without_origin(read_columnar(path))
    if has_int96(path):
        with pq.ParquetFile(path) as file:
            for number, field in enumerate(file.schema_arrow):
                if pa.types.is_timestamp(field.type) and field.type != table.field(number).type:
                    fine, coarse = file.read([field.name]).column(0), table.column(number)
                    nanoseconds, microseconds = (c.cast(pa.int64()).fill_null(0).to_numpy() for c in (fine, coarse))
                    if np.array_equal(nanoseconds // 1000, microseconds):
                        table = table.set_column(number, field, fine)
    return table


def column_number(table: pa.Table, name: str) -> int:
    """By the name that the audit knows it by."""
    return list(as_table(table.slice(0, 0)).with_text_names().frame.columns).index(name)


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
