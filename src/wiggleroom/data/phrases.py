"""Words that agree with a count, for notes and errors."""

from __future__ import annotations

from collections.abc import Iterable

from wiggleroom._core.errors import listing


def agreeing(count: int, one: str, many: str) -> str:
    """The form that goes with this count."""
    return one if count == 1 else many


def itemised(noun: str, items: Iterable[object], most: int = 8) -> str:
    """'column age', or 'columns age, height'."""
    items = list(items)
    return f"{noun}{agreeing(len(items), '', 's')} {listing(items, most)}"
