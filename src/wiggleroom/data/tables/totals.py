"""Recognises a last row of totals."""

from __future__ import annotations

import re

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.tables.fixes import Fix, FixableError

_TOTALS = re.compile(r"\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\s*:?\s*", re.IGNORECASE)


def refuse_totals(labels: Array, ids: Array, used_rows: Array) -> None:
    """Refuse a last row that has a label of its own, and a word such as "Total" as that label or as its id."""
    last = len(labels) - 1
    if used_rows[-1] != last or np.sum(labels == labels[last]) != 1:
        return
    if _TOTALS.fullmatch(labels[last]) or _TOTALS.fullmatch(ids[last]):
        message = f"The last row looks like a row of totals, not a sample. Leave it out with --exclude {last}."
        raise FixableError(message, Fix(exclude=(last,)))
