"""The reading options, checked once."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom._core.types import Json


@dataclass(frozen=True)
class Options:
    labels: Any = None
    label_column: str | None = None
    split: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    shape: tuple[int, ...] | None = None
    scale: float | None = None
    size: tuple[int, ...] | None = None
    fit: str = "crop"
    standardize: bool = False
    unit_norm: bool = False
    id_column: str | None = None
    show_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: str = "refuse"
    exclude: Any = ()
    strict: bool = False

    @classmethod
    def of(cls, given: Json) -> Options:
        known = [option.name for option in fields(cls)]
        if unknown := sorted(set(given) - set(known)):
            raise InputError(f"Unknown option {listing(unknown)}. The reading options are {listing(known, 99)}.")
        given = {name: value for name, value in given.items() if value is not None}
        for name, choices in _CHOICES.items():
            if name in given and given[name] not in choices:
                raise InputError(f"--{name} is one of {listing(map(repr, choices))}, not {given[name]!r}.")
        for name, parse in _PARSERS.items():
            if name in given:
                given[name] = parse(given[name])
        return cls(**given)


@dataclass(frozen=True)
class Reading:
    """One call of a reader."""

    options: Options
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))
    threads: int = field(default_factory=lambda: thread_count(None))
    fitted: Json | None = None  # for held-out data: the training set's transform
    notes: list[str] = field(default_factory=list)

    def split(self, available: Sequence[str], where: object) -> str:
        """The split to read: the one asked for, else `test` for held-out data, else `train` or the only one."""
        name = self.options.split
        if name is None:
            name = "test" if self.fitted is not None and "test" in available else "train"
            name = available[0] if len(available) == 1 else name
        if name not in available:
            raise NoSplitError(f"{where} has no split {name!r}. Choose from {listing(available)} with --split.")
        if len(available) > 1 or name != "train":
            self.notes.append(f"Read the split {name!r}.")
        return name

    def no_splits(self, where: object) -> None:
        if self.options.split not in (None, "train"):
            raise NoSplitError(f"{where} has no splits, so there is no {self.options.split!r}. Leave out --split.")


class NoSplitError(InputError):
    """The source lacks the split that was asked for."""


def _lengths(value: Any, name: str, example: str) -> tuple[int, ...]:
    parts = value if isinstance(value, tuple | list) else re.split(r"[x×,]", str(value).lower())
    if not parts or not all(str(part).strip().isdecimal() and int(part) > 0 for part in parts):
        raise InputError(f"--{name} takes positive whole numbers, such as {example}, not {value!r}.")
    return tuple(int(part) for part in parts)


def _size(value: Any) -> tuple[int, ...]:
    size = _lengths(value, "size", "64 or 48x64")
    if len(size) > 2:
        raise InputError(f"--size takes N or HxW, not {value!r}.")
    return size[0], size[-1]


def _scale(value: Any) -> float:
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"--scale takes a positive number, such as 255, not {value!r}.")


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, tuple | list | set) else (str(value),)


_CHOICES = {"fit": ("crop", "pad", "stretch"), "missing": ("refuse", "drop", "median"), "decimal": (".", ",")}
_PARSERS: dict[str, Any] = {
    "shape": lambda value: _lengths(value, "shape", "28x28 or 32x32x3"),
    "size": _size,
    "scale": _scale,
    "ignore_columns": _names,
    "categorical": _names,
    "label_column": str,
    "id_column": str,
    "show_column": str,
}
