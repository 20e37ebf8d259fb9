"""An Arrow table as a `Table`, with the index that pandas saved in it and the file that it came from."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from wiggleroom.data.raw import reading_as
from wiggleroom.data.tables.table import Table

_PATH = b"wiggleroom.path"
_ROWS = b"wiggleroom.rows"


def with_origin(table: pa.Table, path: Path) -> pa.Table:
    origin = {_PATH: os.fsencode(path), _ROWS: str(table.num_rows)}
    return table.replace_schema_metadata((table.schema.metadata or {}) | origin)


def without_origin(table: pa.Table) -> pa.Table:
    own = {key: value for key, value in (table.schema.metadata or {}).items() if key not in (_PATH, _ROWS)}
    return table.replace_schema_metadata(own or None)


def as_table(table: pa.Table) -> Table:
    path = _origin(table)
    with reading_as("a table", path or "The Arrow table"):
        frame = table.to_pandas(ignore_metadata=True)
        for place, column in enumerate(table.columns):  # Beside gaps, pandas would round large integers.
            if pa.types.is_integer(column.type) and column.null_count and frame.iloc[:, place].abs().max() >= 1 << 53:
                frame.isetitem(place, np.array(column.to_pylist(), object))
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        if (index := saved_range(table)) is not None:
            frame.index = index
    index_columns = tuple(level for level in levels if isinstance(level, str))
    return Table(frame, index_columns=index_columns, path=path)


def saved_range(table: pa.Table) -> pd.RangeIndex | None:
    """pandas saves an index of evenly spaced numbers in place of a column, and ignores one that no longer fits."""
    for level in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):
            index = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            return index if len(index) == table.num_rows else None
    return None


def _origin(table: pa.Table) -> Path | None:
    """Shards that were joined keep the metadata of the first, and so stand for its folder."""
    metadata = table.schema.metadata or {}
    if _PATH not in metadata:
        return None
    path = Path(os.fsdecode(metadata[_PATH]))
    return path if int(metadata[_ROWS]) == table.num_rows else path.parent
