"""The options of `load`, which `audit` has too."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Annotated, TypeAlias

from wiggleroom._core.errors import InputError, listing
from wiggleroom.options.declaring import Flag
from wiggleroom.options.shared import PathLike, Quiet, Threads

Column: TypeAlias = str | int
Columns: TypeAlias = Column | Iterable[Column]
Lengths: TypeAlias = int | str | tuple[int, ...] | list[int]
Renames: TypeAlias = str | Iterable[str] | Mapping[str, str | int] | Mapping[int, str | int]
Embed: TypeAlias = PathLike | Callable[..., object]

_flag = partial(Flag, panel="Reading")
_CHOICES = {"fit": ("crop", "pad", "stretch"), "missing": ("refuse", "drop", "median"), "decimal": (".", ",")}


@dataclass(frozen=True)
class ReadingOptions:
    """The fields are as the user gave them. The properties give those that need parsing in one form."""

    labels: Annotated[object, _flag("Labels for a .npy file or a flat folder of images.", "FILE")] = None
    _: KW_ONLY
    label_column: Annotated[Column | None, _flag("The column of labels, by name or position.", "NAME")] = None
    split: Annotated[
        str | None, _flag("Which split to read; by default train. With none, every folder is a class.", "NAME")
    ] = None
    sheet: Annotated[str | None, _flag("Which sheet of a workbook to read.", "NAME")] = None
    decimal: Annotated[str | None, _flag("The decimal mark, '.' or ',', where a table leaves it open.", "MARK")] = None
    shape: Annotated[Lengths | None, _flag("Read flat rows as images, as 28x28 or 32x32x3.", "HxW")] = None
    scale: Annotated[float | str | None, _flag("Divide the values by this, as 255.", "S")] = None
    size: Annotated[Lengths | None, _flag("Resize images to N or HxW.", "N")] = None
    fit: Annotated[str, _flag("How to resize: crop (the default), pad or stretch.", "HOW")] = "crop"
    standardize: Annotated[bool, _flag("Z-score the columns.", kind="switch")] = False
    unit_norm: Annotated[bool, _flag("Scale each row to length 1, for cosine embeddings.", kind="switch")] = False
    id_column: Annotated[Column | None, _flag("The column of ids, or none.", "NAME")] = None
    show_column: Annotated[Column | None, _flag("A column of text to show beside findings.", "NAME")] = None
    ignore_columns: Annotated[Columns, _flag("Columns to leave out, with commas.", "NAMES", "repeated")] = ()
    categorical: Annotated[Columns, _flag("Columns to one-hot encode, with commas.", "NAMES", "repeated")] = ()
    missing: Annotated[str, _flag("For missing values: refuse (the default), drop or median.", "HOW")] = "refuse"
    exclude: Annotated[
        object, _flag("Rows to leave out, as 3,10-12, or a file of ids. Repeatable.", "ROWS", "repeated")
    ] = ()
    strict: Annotated[bool, _flag("Refuse what would be skipped.", kind="switch")] = False
    rename_labels: Annotated[
        Renames, _flag("Give a label another name, in the held-out set too. Repeatable.", "OLD=NEW", "repeated")
    ] = ()
    embed: Annotated[
        Embed | None,
        _flag("Measure embeddings of photos or text: auto, a hub name, a folder or file.py:function.", "MODEL"),
    ] = None
    text_column: Annotated[Column | None, _flag("The column to embed; by default the only free text.", "NAME")] = None
    device: Annotated[object, _flag("Where the encoder runs, such as cuda; by default the fastest.", "NAME")] = None

    def __post_init__(self) -> None:
        self._check_embed()
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise InputError(f"--{name} is one of {listing(map(repr, choices))}, not {value!r}.")
        for name in ("ignore_columns", "categorical", "exclude", "rename_labels"):
            items = getattr(self, name)
            if isinstance(items, Iterator):  # It could be read only once.
                object.__setattr__(self, name, tuple(items))
        _ = self.sample_shape, self.image_size, self.divisor, self.renames

    def _check_embed(self) -> None:
        if self.embed is None:
            if self.text_column is not None:
                raise InputError("--text-column names the column to embed. Add --embed auto.")
            return
        if not (callable(self.embed) or (isinstance(self.embed, str | os.PathLike) and str(self.embed))):
            raise InputError(f"--embed takes auto, a hub name, a folder or a function, not {self.embed!r}.")
        if self.standardize or self.categorical:
            option = "--standardize" if self.standardize else "--categorical"
            raise InputError(f"{option} does not go with --embed, whose vectors have length 1. Leave it out.")

    @property
    def sample_shape(self) -> tuple[int, ...] | None:
        return None if self.shape is None else _lengths(self.shape, "--shape", "28x28 or 32x32x3")

    @property
    def image_size(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        size = _lengths(self.size, "--size", "64 or 48x64")
        if len(size) > 2:
            raise InputError(f"--size takes N or HxW, not {self.size!r}.")
        return size[0], size[-1]

    @property
    def divisor(self) -> float | None:
        if self.scale is None:
            return None
        try:
            if 0 < float(self.scale) < math.inf:
                return float(self.scale)
        except (TypeError, ValueError):
            pass
        raise InputError(f"--scale takes a positive number, such as 255, not {self.scale!r}.")

    @property
    def renames(self) -> Mapping[object, object] | tuple[str, ...]:
        """A mapping, or texts of the form OLD=NEW. Only the labels can tell at which "=" a text is split."""
        given = self.rename_labels
        if isinstance(given, Mapping):
            for old, new in given.items():
                if new is None or new != new or not str(new).strip():
                    raise InputError(f"rename_labels gives {old!r} no new name. To leave rows out, use exclude.")
            return dict(given.items())
        texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
        for text in texts:
            if not isinstance(text, str) or "=" not in text.strip()[1:-1]:
                raise InputError(f"--rename-labels takes OLD=NEW, such as setosa.=setosa, not {text!r}.")
        return texts

    def for_reading(self) -> "ReadingOptions":
        """Only the reading options, from a class that has more."""
        return ReadingOptions(**{field.name: getattr(self, field.name) for field in fields(ReadingOptions)})

    def given(self) -> list[str]:
        """The names of the reading options that differ from their defaults."""
        return [
            field.name for field in fields(ReadingOptions) if not _is_default(getattr(self, field.name), field.default)
        ]


@dataclass(frozen=True, kw_only=True)
class LoadOptions(ReadingOptions):
    threads: Threads = None
    quiet: Quiet = False


def column_names(columns: Columns) -> tuple[str, ...]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return (str(columns),)
    return tuple(map(str, columns))


def function_title(function: Callable[..., object]) -> str:
    return f"<function {getattr(function, '__name__', type(function).__name__)}>"


def _is_default(value: object, default: object) -> bool:
    if isinstance(value, list | tuple | Mapping):
        return not value and default == ()
    return value is default or (isinstance(value, str) and value == default)


def _lengths(value: Lengths, name: str, example: str) -> tuple[int, ...]:
    parts = value if isinstance(value, tuple | list) else re.split(r"[x×,]", str(value).lower())
    if not parts or not all(str(part).strip().isdecimal() and int(part) > 0 for part in parts):
        raise InputError(f"{name} takes positive whole numbers, such as {example}, not {value!r}.")
    return tuple(int(part) for part in parts)
