"""What a verdict is made of. The terminal, the report and a notebook each show these in their own way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One topic in plain words: no symbols, samples and classes by name, and how sure we are."""

    topic: str  # at most 13 letters, to fit the terminal's first column
    text: str  # It must make sense without the points.
    chapters: Sequence[str] = ()  # the ids of the report's chapters that hold the evidence
    points: Sequence[str] = ()  # A terminal drops the last ones when it is short of room.
    tone: Literal["problem", "fine", "plain"] = "plain"
    points_are_examples: bool = True  # Of other points, it says how many it has dropped.


class NextStep(NamedTuple):
    purpose: str  # completes "Next, ...:"
    command: str  # ready to paste


class Verdict(NamedTuple):
    headline: str
    findings: Sequence[Finding]  # most important first
    next_step: NextStep | None = None
