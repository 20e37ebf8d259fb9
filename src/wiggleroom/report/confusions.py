"""The classes that are hardest to tell apart: those whose samples lie nearest to another class."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.l2 import L2
from wiggleroom.report.findings import Finding
from wiggleroom.report.wording import agreeing, class_called, rough_number, rough_percent
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_CAUTION = 10  # Samples added to each class when ranking, so that one stray in a tiny class does not lead.
_RUNNERS_UP = 2


class Confusion(NamedTuple):
    label: str
    other: str
    strays: int  # samples of `label` that are nearer to one of `other` than to any of their own class
    samples: int


def confusions(result: Result) -> list[Confusion] | None:
    """Worst first, each pair of classes once. None if the audit did not measure distances within classes."""
    if L2 not in result or "own_l2" not in result.entries:
        return None
    samples = result.samples
    own = samples["own_l2_distance"]
    strays = samples[(samples["l2_distance"] < own) & np.isfinite(own)]
    others = samples["label"].iloc[strays["l2_neighbor"].to_numpy(np.int64)]
    counts = strays[["label"]].assign(other=others.to_numpy()).value_counts(sort=False)
    sizes = result[DataSummary].class_sizes
    found = [
        Confusion(label, other, int(count), sizes[label])
        for (label, other), count in zip(counts.index.tolist(), counts, strict=True)
    ]
    by_pair: dict[frozenset[str], Confusion] = {}
    for one in sorted(found, key=lambda one: (-one.strays / (one.samples + _CAUTION), one.label, one.other)):
        by_pair.setdefault(frozenset((one.label, one.other)), one)
    return list(by_pair.values())


def class_findings(result: Result) -> Iterator[Finding]:
    data = result[DataSummary]
    found = confusions(result)
    if found:
        worst, *rest = found
        text = (
            f"Hardest to tell apart: {_pair(worst.label, worst.other, data)}. "
            f"Of {counted(worst.samples, 'sample')} of the first, {worst.strays:,} ({_share(worst)}) "
            f"{agreeing(worst.strays, 'lies', 'lie')} nearest to one of the second."
        )
        points = [f"then {_pair(one.label, one.other, data)} ({_share(one)})" for one in rest[:_RUNNERS_UP]]
        yield Finding("Close classes", text, ["margins"], points)
    elif closest := result.find(L2):
        first, second = result.samples["label"].iloc[list(closest.pair)]
        text = (
            f"The closest are {_pair(first, second, data)}: {rough_number(closest.min_distance)} apart at one "
            f"point, where a typical sample is {rough_number(closest.median_distance)} from another class."
        )
        is_apart = found is not None and closest.min_distance > 0 and min(data.class_sizes.values()) > 1
        yield Finding(
            "Close classes", f"Every sample is nearest to its own class. {text}" if is_apart else text, ["margins"]
        )


def _pair(label: str, other: str, data: DataSummary) -> str:
    pair = f"{class_called(label, data)} and {class_called(other, data)}"
    return f"classes {pair}" if pair[0].isdigit() else pair


def _share(confusion: Confusion) -> str:
    return rough_percent(confusion.strays / confusion.samples)
