"""Reads compressed files, and refuses after a small part those that would unpack to far too much."""

from __future__ import annotations

import bz2
import gzip
import io
from collections.abc import Generator
from pathlib import Path
from typing import Literal, NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import format_size

_ANY_RATIO_BYTES = 512 << 20
_MOST_RATIO = 200  # Tables and images pack to a tenth or so, and only endless repeats to a thousandth.
_PIECE = 1 << 22
_TELLING_BYTES = 32 << 20  # A shorter start says too little about the rest of a file.

Packing = Literal["gzip", "bzip2"] | None


class Piece(NamedTuple):
    data: bytes
    expected_bytes: int  # of the whole file, if the rest unpacks like the part so far; 0 while that is too little


def packing_by_suffix(path: Path) -> Packing:
    packings: dict[str, Packing] = {".gz": "gzip", ".bz2": "bzip2"}
    return packings.get(path.suffix.lower())


def pieces(path: Path, packing: Packing) -> Generator[Piece, None, None]:
    """What a plain or compressed file holds."""
    size = path.stat().st_size
    if packing is None:
        with path.open("rb") as plain:
            while data := plain.read(_PIECE):
                yield Piece(data, size)
        return
    so_far = 0
    with _SmallReads(path) as packed, (gzip.open if packing == "gzip" else bz2.open)(packed, "rb") as file:
        while data := file.read(_PIECE):
            so_far += len(data)
            expected = so_far * size // packed.tell() if so_far >= _TELLING_BYTES else 0
            refuse_bomb(expected, path)
            yield Piece(data, expected)


def refuse_bomb(unpacked_bytes: int, path: Path, remedy: str = "unpack it first") -> None:
    ratio = unpacked_bytes // max(path.stat().st_size, 1)
    if unpacked_bytes > _ANY_RATIO_BYTES and ratio > _MOST_RATIO:
        raise InputError(
            f"{path} would unpack to about {format_size(unpacked_bytes)}, {ratio:,} times its size, as a "
            f"compression bomb does. If it is real data, {remedy}."
        )


class _SmallReads(io.BufferedReader):
    """A file whose position shows how much has been unpacked. In one read of the usual size, bzip2 fits gigabytes."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._most = max(64, path.stat().st_size // 1000)

    def read(self, size: int | None = -1) -> bytes:
        return super().read(self._most if size is None or size < 0 else min(size, self._most))
