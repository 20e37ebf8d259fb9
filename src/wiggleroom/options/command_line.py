"""Options as one would type them: the one way from options back to a command line."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from numbers import Integral

import pandas as pd

from wiggleroom.options.declaring import flag_name

_LENGTHS = ("shape", "size")
_COLUMNS = ("ignore_columns", "categorical", "text_column")


def flags(options: Mapping[str, object]) -> list[str]:
    """The words for these keywords, which `terminal.command` quotes. One that is None, False or empty has none."""
    words = []
    for name, value in options.items():
        flag = flag_name(name)
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for text in _texts(name, value):
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words


def can_be_typed(name: str, value: object) -> bool:
    """False for a value that holds data or a function."""
    if name in ("labels", "embed"):
        return isinstance(value, str | os.PathLike)
    return not any(isinstance(item, pd.DataFrame) for item in items_of(value))


def items_of(value: object) -> list[object]:
    """Of an option that takes one item or several."""
    if isinstance(value, Iterable) and not isinstance(value, str | os.PathLike | pd.DataFrame):
        return [int(item) if isinstance(item, Integral) and not isinstance(item, bool) else item for item in value]
    return [value]


def _texts(name: str, value: object) -> list[str]:
    """One for each time that the flag is typed."""
    if isinstance(value, Mapping):
        return [f"{old}={new}" for old, new in value.items()]
    items = items_of(value)
    texts = list(map(str, items))
    if name in _LENGTHS:
        return ["x".join(texts)]
    takes_commas = "," not in "".join(texts) if name in _COLUMNS else all(isinstance(item, int) for item in items)
    return [",".join(texts)] if texts and takes_commas else texts
