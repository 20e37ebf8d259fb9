"""The text of a file, in whatever encoding it was saved."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom.data.raw import reading_as

_MEMORY_PER_BYTE = 12  # what reading a table takes, for each byte of its text


def read_text(path: Path, notes: list[str]) -> str:
    """The text of a plain or compressed file, with one kind of line end."""
    with reading_as("a text table", path):
        text = _decoded(_read_bytes(path), path, notes)
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path} is damaged, or is not a text table: it holds binary data.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\0\x1a")


def first_bytes(path: Path) -> bytes:
    with reading_as("a text table", path), _opened(path) as file:
        return file.read(1 << 16)


def _opened(path: Path) -> io.BufferedIOBase:
    if path.suffix.lower() == ".gz":
        return gzip.open(path)
    if path.suffix.lower() == ".bz2":
        return bz2.open(path)
    return path.open("rb")


def _read_bytes(path: Path) -> bytearray:
    most = free_memory() // _MEMORY_PER_BYTE
    data = bytearray()
    with _opened(path) as file:
        while max(len(data), path.stat().st_size) <= most:
            more = file.read(1 << 24)
            if not more:
                return data
            data += more
    raise InputError(
        f"{path} holds over {format_size(most)} of text, and reading that takes more than the free memory, "
        f"{format_size(most * _MEMORY_PER_BYTE)}. Save it as Parquet, or as .npy with --labels."
    )


def _decoded(data: bytearray, path: Path, notes: list[str]) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    start = data[:200]
    if start.count(0) > len(start) / 3:  # UTF-16 with no byte order mark
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        notes.append(f"{path.name} is not UTF-8, and is read as Windows-1252.")
        return data.decode("cp1252")
