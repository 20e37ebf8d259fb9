"""One Arrow file: an IPC file or stream, or Feather."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import feather

from wiggleroom._core.errors import InputError
from wiggleroom.data.raw import check_bytes, check_size, reading_as
from wiggleroom.data.tables.arrow_tables import with_origin

_FILE_MAGIC = b"ARROW1"
_OLD_FEATHER_MAGIC = b"FEA1"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_arrow(path: Path) -> pa.Table:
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
    return with_origin(table, path)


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
