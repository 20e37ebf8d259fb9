"""Reads Parquet, and Arrow's files: an IPC file or stream, or Feather."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from wiggleroom._core.errors import InputError
from wiggleroom.formats.cells import Table
from wiggleroom.formats.limits import check_bytes, check_size, format_suffix, reading_as

_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (*_PARQUET_SUFFIXES, ".arrow", ".feather", ".ipc")
_FILE_MAGIC = b"ARROW1"
_OLD_FEATHER_MAGIC = b"FEA1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def is_parquet(path: Path) -> bool:
    return format_suffix(path) in _PARQUET_SUFFIXES


def is_columnar(path: Path) -> bool:
    return format_suffix(path) in SUFFIXES


def read_columnar(path: Path) -> pa.Table:
    return _read_parquet(path) if is_parquet(path) else _read_arrow(path)


def as_table(table: pa.Table, path: Path | None = None) -> Table:
    """With the index that pandas saved in it, and the images and class names that Hugging Face did."""
    with reading_as("a table", path or "The Arrow table"):
        frame = table.to_pandas(ignore_metadata=True)
        for place, column in enumerate(table.columns):  # Beside gaps, pandas would round large integers.
            if pa.types.is_integer(column.type) and column.null_count and frame.iloc[:, place].abs().max() >= 1 << 53:
                frame.isetitem(place, np.array(column.to_pylist(), object))
        levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
        if (index := saved_range(table)) is not None:
            frame.index = index
    index_columns = tuple(level for level in levels if isinstance(level, str))
    images = tuple(field.name for field in table.schema if _holds_images(field.type))
    return Table(frame, index_columns=index_columns, class_names=_class_names(table), image_columns=images, path=path)


def column_number(table: pa.Table, name: str) -> int:
    return as_table(table.slice(0, 0)).position_of(name)


def _class_names(table: pa.Table) -> dict[str, list[str]]:
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    return {name: about["names"] for name, about in features.items() if isinstance(about, dict) and "names" in about}


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" for field in kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def saved_range(table: pa.Table) -> pd.RangeIndex | None:
    """pandas saves an index of evenly spaced numbers in place of a column, and ignores one that no longer fits."""
    for level in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):
            index = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            return index if len(index) == table.num_rows else None
    return None


def _read_parquet(path: Path) -> pa.Table:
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
        return file.read()


def _read_arrow(path: Path) -> pa.Table:
    with reading_as("an Arrow file", path):
        check_bytes(path.stat().st_size, path)
        content = path.read_bytes()
        if content.startswith(_OLD_FEATHER_MAGIC):
            table = feather.read_table(pa.BufferReader(content))
        elif content.startswith(_FILE_MAGIC):
            file = pa.ipc.open_file(content)
            check_bytes(sum(map(_unpacked_bytes, _file_messages(content))), path)
            table = file.read_all()
        else:
            check_bytes(sum(map(_unpacked_bytes, pa.ipc.MessageReader.open_stream(content))), path)
            stream = pa.BufferReader(content)
            table = pa.ipc.open_stream(stream).read_all()
            if stream.tell() < len(content):
                raise InputError(f"{path} is damaged: more data follows the end of its Arrow stream. Save it again.")
            if not content.endswith(_END_OF_STREAM):
                raise InputError(f"{path} is cut short: it lacks the mark that ends an Arrow stream. Save it again.")
        check_size(table.num_rows, [table.num_columns], 4)
        table.validate(full=True)
    return table


class _Record(NamedTuple):
    """A FlatBuffers table, with its fields numbered as in Arrow's Message.fbs and File.fbs.

    PyArrow does not say how large a compressed batch is until it has unpacked it.
    """

    data: bytes
    start: int

    @classmethod
    def at(cls, data: bytes, pointer: int = 0) -> _Record:
        return cls(data, pointer + _number("<I", data, pointer))

    def field(self, number: int) -> int:
        """Where the field lies; 0 if it is absent."""
        offsets = self.start - _number("<i", self.data, self.start)
        slot = 4 + 2 * number
        offset = _number("<H", self.data, offsets + slot) if slot < _number("<H", self.data, offsets) else 0
        return offset and self.start + offset

    def record(self, number: int) -> _Record:
        return self.at(self.data, self.field(number))

    def structs(self, number: int, layout: str) -> Iterator[tuple[int, ...]]:
        if self.field(number):
            start = self.record(number).start
            size = _number("<I", self.data, start) * struct.calcsize(layout)
            yield from struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size])


def _number(layout: str, data: bytes, position: int) -> int:
    return int(struct.unpack_from(layout, data, position)[0])


def _file_messages(content: bytes) -> Iterator[pa.Message]:
    """The dictionaries and batches that the file's footer lists."""
    end = len(content) - len(_FILE_MAGIC) - 4
    footer = _Record.at(content[end - _number("<i", content, end) : end])
    dictionaries, batches = footer.structs(2, "<qi4xq"), footer.structs(3, "<qi4xq")
    for offset, _, _ in (*dictionaries, *batches):
        yield pa.ipc.read_message(pa.py_buffer(content).slice(offset))


def _unpacked_bytes(message: pa.Message) -> int:
    """Each compressed buffer begins with its full size."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    header = _Record.at(message.metadata.to_pybytes()).record(2)
    batch = header.record(1) if message.type == "dictionary" else header
    is_compressed = batch.field(3)
    if not is_compressed:
        return 0
    starts = [start for start, size in batch.structs(2, "<qq") if size]
    return sum(max(0, _number("<q", message.body, start)) for start in starts)
