"""One Parquet file."""

from __future__ import annotations

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wiggleroom.data.raw import check_bytes, check_size, reading_as
from wiggleroom.data.tables.arrow_tables import with_origin

SUFFIXES = (".parquet", ".pq")


def read_arrow(path: Path) -> pa.Table:
    """Spark's INT96 times are read in microseconds, since nanoseconds end in the year 2262."""
    with reading_as("a Parquet file", path), pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        values = unpacked_bytes = 0
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            values += sum(group.column(column).num_values for column in range(group.num_columns))
            unpacked_bytes += group.total_byte_size
        rows = file.metadata.num_rows
        check_size(rows, [values // max(rows, 1)], 4)
        check_bytes(unpacked_bytes, path)
        return with_origin(file.read(), path)
