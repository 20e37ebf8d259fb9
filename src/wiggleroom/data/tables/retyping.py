"""The command line, or the keywords, that read a table with more options."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from wiggleroom._core.terminal import command
from wiggleroom.data.tables.fixes import Fix
from wiggleroom.options.declaring import flag_name
from wiggleroom.options.reading import ReadingOptions, column_names


def fixed_options(options: ReadingOptions, fix: Fix) -> ReadingOptions:
    return replace(
        options,
        label_column=fix.label_column or options.label_column,
        id_column=fix.id_column or options.id_column,
        categorical=[*column_names(options.categorical), *fix.categorical],
        ignore_columns=[*column_names(options.ignore_columns), *fix.ignore_columns],
        decimal=fix.decimal or options.decimal,
        missing=fix.missing or options.missing,
        exclude=[*_items(options.exclude), *fix.exclude],
        embed=fix.embed or options.embed,
    )


def line_to_type(path: Path | None, options: ReadingOptions, fix: Fix) -> str:
    """A command if everything is in files, else keywords. Those that hold data in memory are shown as `...`."""
    options = fixed_options(options, fix)
    if path is not None and path.is_file():
        options = replace(options, split=None)  # The split has chosen this file.
    given = {name: getattr(options, name) for name in options.given()}
    in_memory = [name for name, value in given.items() if not _can_be_typed(name, value)]
    if path is None or in_memory:
        return ", ".join(f"{name}={'...' if name in in_memory else repr(value)}" for name, value in given.items())
    return _command(["audit", f"./{path}" if str(path).startswith("-") else str(path)], options)


def amended_command(arguments: list[str], fix: Fix) -> str:
    """A later flag adds to an earlier one that can be repeated, and else replaces it."""
    return _command(arguments, fixed_options(ReadingOptions(), fix))


def _command(arguments: list[str], options: ReadingOptions) -> str:
    words = list(arguments)
    for name in options.given():
        words += _words(name, getattr(options, name))
    return command(*words)


def _items(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike | pd.DataFrame):
        return [int(item) if isinstance(item, Integral) else item for item in value]
    return [value]


def _can_be_typed(name: str, value: object) -> bool:
    if name in ("labels", "embed"):
        return isinstance(value, str | os.PathLike)
    return not any(isinstance(item, pd.DataFrame) for item in _items(value))


def _words(name: str, value: object) -> list[str]:
    flag = flag_name(name)
    if value is True:
        return [flag]
    items = _items(value)
    texts = list(map(str, items))
    if name in ("shape", "size"):
        texts = ["x".join(texts)]
    elif all(isinstance(item, int) for item in items) or (name != "exclude" and "," not in "".join(texts)):
        texts = [",".join(texts)]
    words = []
    for text in texts:
        words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words
