"""What a part of an audit declares, what it is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.auditing.columns import Columns, ColumnType, nearest_in, positions_in
from wiggleroom.auditing.settings import Settings
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.result import Result
from wiggleroom.results.schema.section import Section

T = TypeVar("T")


@dataclass(eq=False)
class Audit:
    """One call's data and settings, and the result so far.

    A part reads what other parts found from `result`, so it cannot tell whether they ran now or earlier.
    """

    data: LabelledData
    held_out: LabelledData | None
    settings: Settings
    result: Result
    runner: Runner  # A part's own is passed to it.
    planned: set[str] = field(default_factory=set)
    l2_request: Request | None = None  # all that the parts to be computed want of the L2 search
    _shared: dict[str, object] = field(default_factory=dict)

    def has(self, part: str) -> bool:
        """Whether the result has this part, or will have."""
        return part in self.planned or part in self.result.entries

    def shared(self, name: str, build: Callable[[], T]) -> T:
        """Something that several parts use, built once in a call."""
        if name not in self._shared:
            self._shared[name] = build()
        return cast(T, self._shared[name])

    def l2_search(self) -> euclidean.L2Result:
        """The one L2 search of the data, which serves every part that declares an `l2_request`."""
        request = self.l2_request
        assert request is not None
        features = self.data.features
        runner = self.runner.step("l2-" + "-".join(map(str, request)), "Neighbours and hulls")
        classes = Classes.of(self.data.labels)
        return self.shared("l2", lambda: euclidean.search(features.values, classes, request, runner, features.scale))

    def column(self, name: str, kind: type[np.generic] = np.float64) -> Array:
        """A column of the samples table, for the samples in use."""
        return self.result.samples[name].iloc[self.data.rows].to_numpy(kind)

    def positions(self, name: str) -> Array:
        """A column of rows as positions, with -1 for none."""
        return positions_in(self.result.samples[name], self.data, self.data)

    def nearest(self, prefix: str) -> Nearest:
        return nearest_in(self.result.samples, prefix, self.data, self.data)


@dataclass(frozen=True, kw_only=True)
class Output:
    sections: Sequence[Section] = ()
    empty_sections: Sequence[type[Section]] = ()  # which stand in the summary as null
    columns: Columns | None = None  # for the samples table
    held_out_columns: Columns | None = None
    arrays: Mapping[str, Arrays] = field(default_factory=dict)
    notes: Sequence[str] = ()
    details: Json = field(default_factory=dict)  # for its own later use; the summary does not show them
    shown_rows: Iterable[int] = ()  # whose previews the report needs
    shown_held_out_rows: Iterable[int] = ()


class Cost(NamedTuple):
    seconds: float = 0  # on one thread, from counts of work and `rates.py`
    working_bytes: int = 0

    def then(self, other: Cost) -> Cost:
        return Cost(self.seconds + other.seconds, max(self.working_bytes, other.working_bytes))


@dataclass(frozen=True, kw_only=True)
class Part:
    name: str
    compute: Callable[[Audit, Runner], Output]
    sections: tuple[type[Section], ...] = ()  # its records in the summary
    columns: Mapping[str, ColumnType] = field(default_factory=dict)  # which every samples table has, even if empty
    title: str = ""  # The report lists the figures of a part that has a title and no layout of its own.

    # When it runs. A selectable part runs by default or when --only names it. Any other runs when it is
    # needed, or when it `joins` a call of its own accord.
    selectable: bool = True
    joins: Callable[[Audit], bool] = lambda _: False
    obstacle: Callable[[Audit], str | None] = lambda _: None  # why it cannot run on this data
    needs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # parts that it uses if they are there

    # When a stored one serves: with the same settings, and a greater extent, or the same and this revision.
    settings: Callable[[Audit], Json] = lambda _: {}
    extent: Callable[[Audit], int] = lambda _: 0
    revision: int = 0  # Raise it when a released method has been mended.
    cached: bool = True

    # What can be said before the work starts.
    l2_request: Callable[[Audit], Request] | None = None
    warnings: Callable[[Audit], list[str]] = lambda _: []
    cost: Callable[[Audit], Cost] = lambda _: Cost()
