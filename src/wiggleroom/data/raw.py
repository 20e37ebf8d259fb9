"""What a reader hands to validation, and the limits that it checks before it allocates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from wiggleroom._core.errors import InputError, WiggleroomError
from wiggleroom._core.memory import format_size, free_memory

MOST_PIXELS = 170_000_000
MOST_FEATURES = 1 << 22
MOST_VALUES = 1 << 40


class Pictures(list[Any]):
    """Images yet to be decoded: paths, bytes or Pillow images."""


@dataclass
class Raw:
    samples: Any  # an array, a DataFrame of feature columns, or Pictures
    labels: Any
    ids: Sequence[str] | None = None
    names: Sequence[str] | None = None  # of the integer labels
    shown: Sequence[str] | None = None
    scale: float | None = None
    skipped: dict[int, str] = field(default_factory=dict)
    borrowed: bool = False  # whether `samples` is the caller's own array
    decimal: str | None = "."  # what "1.234" means in a table with no other evidence; None if unknown


def check_size(count: int, shape: Sequence[int], itemsize: int, *, mapped: bool = False) -> None:
    """Refuse data that is past a limit or, unless it is memory-mapped, cannot fit in memory."""
    features = math.prod(shape)
    helps = "Shrink the images with --size" if len(shape) > 1 else "Use fewer features (--ignore-columns)"
    if features > MOST_FEATURES:
        raise InputError(f"A sample has {features:,} features, and the limit is {MOST_FEATURES:,}. {helps}.")
    if count * features > MOST_VALUES:
        raise InputError(f"The data has {count * features:,} values, and the limit is {MOST_VALUES:,}. {helps}.")
    if not mapped and (needed := count * features * itemsize) > (free := free_memory()):
        raise InputError(
            f"{count:,} samples of {features:,} features need {format_size(needed)} of memory, and "
            f"{format_size(free)} is free. {helps}, or save the samples as .npy, which is memory-mapped."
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
        cause = str(error).strip().split("\n")[0][:200] or type(error).__name__
        raise InputError(f"{where} is damaged, or is not {kind}: {cause}") from error
