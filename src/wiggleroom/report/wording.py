"""Numbers as words for people."""

from __future__ import annotations

import math
from typing import NamedTuple

from wiggleroom._core.errors import counted
from wiggleroom.results.schema.data import DataSummary

NORMS = {"l2": "L2", "linf": "L∞"}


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


def features_of(data: DataSummary) -> str:
    shape = "×".join(map(str, data.shape)) if len(data.shape) > 1 else counted(data.shape[0], "feature")
    low, high = data.range
    return f"{shape}, values in [{number(low)}, {number(high)}]"
