"""A topic: the parts that measure it, and all that is said and shown of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wiggleroom.display.blocks import Chapter, Finding
from wiggleroom.display.cards import SampleCards
from wiggleroom.display.wording import Statement
from wiggleroom.engine.part import Part
from wiggleroom.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Topic:
    """Each function is given every result, and yields nothing for one that lacks the topic."""

    parts: tuple[Part, ...] = ()
    verdict: Callable[[Result], Iterable[Finding]] = lambda _: ()  # for the terminal, the page and a notebook alike
    statements: Callable[[Result], Iterable[Statement]] = lambda _: ()  # the full figures
    chapters: Callable[[Result, SampleCards], Iterable[Chapter]] = lambda *_: ()  # the evidence, on the page
    figures: Callable[[Result], Iterable[tuple[str, Figure]]] = lambda _: ()  # which the chapters name
