"""Numbers as words for people."""

from __future__ import annotations

import math
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.errors import counted
from wiggleroom.results.schema.data import DataSummary

NORMS = {"l2": "L2", "linf": "L∞"}
_MOST_LETTERS = 60


class Statement(NamedTuple):
    topic: str
    text: str
    kind: str = ""  # exact, bound or estimate


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "undefined"
    if value == math.inf:
        return "∞"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None or math.isnan(share):
        return "undefined"
    if 0 < share < 0.00005:
        return "under 0.01%"
    if 0.99995 < share < 1:
        return "over 99.99%"
    if 0 < min(share, 1 - share) < 0.01:
        return f"{share:.2%}"
    return f"{share:.1%}".replace(".0%", "%")


def radius(norm: str, value: float, data: DataSummary) -> str:
    """An L∞ radius on 8-bit images is also given in levels."""
    if norm == "linf" and data.scale == 255 and value:
        return f"{number(value)} ({value * 255:.4g}/255)"
    return number(value)


def sample_named(samples: pd.DataFrame, row: int) -> str:
    """A row's number, with its file name or id and the start of its text: '7 (cat/a.jpg)'."""
    sample = samples.iloc[row]
    names = [] if sample["id"] == str(row) else [sample["id"]]
    shown = sample.get("shown")
    if isinstance(shown, str) and (text := " ".join(shown.split())):
        names.append(f'"{text}"' if len(text) <= _MOST_LETTERS else f'"{text[: _MOST_LETTERS - 1]}…"')
    return f"{row} ({': '.join(names)})" if names else str(row)


def features_of(data: DataSummary) -> str:
    if found := data.embedding:
        return f"embeddings of the {found.inputs} by {found.model}: {counted(found.features, 'feature')}, of length 1"
    shape = "×".join(map(str, data.shape)) if len(data.shape) > 1 else counted(data.shape[0], "feature")
    low, high = data.range
    return f"{shape}, values in [{number(low)}, {number(high)}]"
