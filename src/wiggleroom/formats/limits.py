"""Limits that a reader checks before it allocates or unpacks, and one message for any damaged file."""

from __future__ import annotations

import bz2
import errno
import gzip
import io
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from wiggleroom._core.errors import InputError, WiggleroomError
from wiggleroom._core.memory import format_size, free_memory

MOST_PIXELS = 170_000_000
MOST_FEATURES = 1 << 22
MOST_VALUES = 1 << 40
MOST_DEFLATE_RATIO = 1032  # No gzip or zip file unpacks to more than this many times its size.
_ANY_RATIO_BYTES = 512 << 20
_MOST_RATIO = 200  # Tables and images pack to a tenth or so, and only endless repeats to a thousandth.
_PIECE = 1 << 22
_TELLING_BYTES = 32 << 20  # A shorter start says too little about the rest of a file.

Packing = Literal["gzip", "bzip2"] | None


def check_size(count: int, shape: Sequence[int], itemsize: int, *, mapped: bool = False) -> None:
    """Refuse data that is past a limit or, unless it is memory-mapped, cannot fit in memory."""
    features = math.prod(shape)
    helps = "Shrink the images with --size" if len(shape) > 1 else "Use fewer features (--ignore-columns)"
    if features > MOST_FEATURES:
        raise InputError(f"A sample has {features:,} features, and the limit is {MOST_FEATURES:,}. {helps}.")
    if count * features > MOST_VALUES:
        raise InputError(f"The data has {count * features:,} values, and the limit is {MOST_VALUES:,}. {helps}.")
    if mapped:
        return
    needed = count * features * itemsize
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{count:,} samples of {features:,} features need {format_size(needed)} of memory, and "
            f"{format_size(free)} is free. {helps}, or save the samples as .npy, which is memory-mapped."
        )


def check_bytes(needed: int, path: Path) -> None:
    """Refuse a file whose content, once unpacked, cannot fit in memory."""
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{path} holds {format_size(needed)} of data, and {format_size(free)} of memory is free. "
            "Save the samples as .npy, which is memory-mapped."
        )


@contextmanager
def reading_as(kind: str, where: object) -> Iterator[None]:
    """Libraries raise almost any exception on a damaged file. Give one message for all of them."""
    try:
        yield
    except WiggleroomError:
        raise
    except PermissionError as error:
        raise InputError(f"There is no permission to read {where}.") from error
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            raise InputError(
                f"The memory ran out while reading {where}. Free some or raise this process's limit, or save the "
                "samples as .npy, which is memory-mapped."
            ) from error
        cause = str(error).strip().split("\n")[0][:200] or type(error).__name__
        raise InputError(f"{where} is damaged, or is not {kind}: {cause}") from error


class Piece(NamedTuple):
    data: bytes
    expected_bytes: int  # of the whole file, if the rest unpacks like the part so far; 0 while that is too little


def format_suffix(path: Path) -> str:
    """In lower case, and without that of gzip or bzip2."""
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".bz2")).suffix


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
