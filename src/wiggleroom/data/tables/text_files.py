"""The text of a file, in whatever encoding it was saved."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom.data.raw import reading_as
from wiggleroom.data.unpacking import packing_by_suffix, pieces

_MEMORY_PER_BYTE = 12  # what reading a table takes, for each byte of its text


class ExactText(NamedTuple):
    """Encoding the text gives the file's bytes, with its byte order mark and its line ends."""

    text: str
    encoding: str


def exact_text(path: Path, notes: list[str]) -> ExactText:
    with reading_as("a text table", path):
        return _decoded(_read_bytes(path), path, notes)


def read_text(path: Path, notes: list[str]) -> str:
    """The text of a plain or compressed file, with one kind of line end."""
    text = exact_text(path, notes).text
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path} is damaged, or is not a text table: it holds binary data.")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\0\x1a")


def first_bytes(path: Path) -> bytes:
    with reading_as("a text table", path), closing(pieces(path, packing_by_suffix(path))) as content:
        return next((piece.data[: 1 << 16] for piece in content), b"")


def _read_bytes(path: Path) -> bytearray:
    most = free_memory() // _MEMORY_PER_BYTE
    data = bytearray()
    for piece in pieces(path, packing_by_suffix(path)):
        data += piece.data
        if max(len(data), piece.expected_bytes) > most:
            raise InputError(
                f"{path} holds over {format_size(most)} of text, and reading that takes more than the free memory, "
                f"{format_size(most * _MEMORY_PER_BYTE)}. Save it as Parquet, or as .npy with --labels."
            )
    return data


def _decoded(data: bytearray, path: Path, notes: list[str]) -> ExactText:
    encoding = _wide_encoding(data)
    if encoding is not None:
        return ExactText(data.decode(encoding), encoding)
    try:
        return ExactText(data.decode("utf-8"), "utf-8")
    except UnicodeDecodeError:
        notes.append(f"{path.name} is not UTF-8, and is read as Windows-1252.")
        return ExactText(data.decode("cp1252"), "cp1252")


def _wide_encoding(data: bytearray) -> str | None:
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    start = data[:200]
    if start.count(0) > len(start) / 3:  # UTF-16 with no byte order mark
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return None
