"""What a reader hands to validation, and the limits that it checks before it allocates."""

from __future__ import annotations

import errno
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from wiggleroom._core.errors import InputError, WiggleroomError
from wiggleroom._core.memory import format_size, free_memory
from wiggleroom._core.types import Array
from wiggleroom.data.inputs import Photos, TableRows
from wiggleroom.data.tables.fixes import FixableError

MOST_PIXELS = 170_000_000
MOST_FEATURES = 1 << 22
MOST_VALUES = 1 << 40
MOST_DEFLATE_RATIO = 1032  # No gzip or zip file unpacks to more than this many times its size.


@dataclass
class Raw:
    """All that a source holds, one entry for each input row, with nothing checked yet."""

    samples: Array | TableRows | Photos
    labels: object  # anything that `labels.label_texts` reads
    ids: Sequence[str] | None = None
    class_names: Sequence[str] | None = None  # of the integer labels
    shown: Sequence[str] | None = None  # text to show beside a finding
    scale: float | None = None  # what to divide by, where the format says so
    skipped: dict[int, str] = field(default_factory=dict)  # the reason for each row that cannot be used
    borrowed: bool = False  # whether `samples` may share memory with the caller's own data
    decimal: str | None = "."  # what "1.234" means in a table with no other evidence; None if unknown
    path: Path | None = None  # of a table, for the command line that a message suggests
    text_column: str | None = None  # of a table: the one that --text-column names
    label_doubt: FixableError | None = None  # if `labels` are only a table's likeliest column; validation raises it

    @property
    def row_count(self) -> int:
        return len(self.samples.frame if isinstance(self.samples, TableRows) else self.samples)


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
