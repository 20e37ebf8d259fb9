"""All that the review page can ask for or do, with nothing of HTTP."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from wiggleroom._core.errors import InputError
from wiggleroom._core.records import Record
from wiggleroom._core.shell import quoted
from wiggleroom.results.data_sets import CELLS_OF, DATA, HELD_OUT
from wiggleroom.results.decisions.matching import Decision
from wiggleroom.results.decisions.samples import samples_of
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.store import Store
from wiggleroom.review.queues import Queue, queues_of
from wiggleroom.review.showing import Gallery, Shown

_NEIGHBORS = 4


class Findings(Record):
    name: str
    classes: list[tuple[str, str]]  # each label, and what it is called
    labels: list[int]  # of each input row, as positions in `classes`; -1 for a row that is not in use
    queues: list[Queue]
    file: str
    next_command: str


class DecisionList(Record):
    version: str
    made: list[tuple[int, Decision]]  # the latest last
    missing: list[tuple[int, Decision]]
    problems: list[str]


class SampleList(Record):
    samples: list[Shown]


class Desk:
    def __init__(self, result: Result, store: Store, next_command: list[str]) -> None:
        self._result = result
        self._file = store.decisions
        self._samples = samples_of(result)
        self.next_command = quoted(*next_command)
        self._writing = threading.Lock()
        self._data = Gallery(result.data, result.table(CELLS_OF[DATA]))
        self.queues = queues_of(result)
        has_leaks = any(queue.id == "leaks" and queue.cases for queue in self.queues)
        held_out = result.held_out if has_leaks else None
        self._held_out = None if held_out is None else Gallery(held_out, result.table(CELLS_OF[HELD_OUT]))

    def findings(self) -> Findings:
        data = self._result.data
        summary = self._result[DataSummary]
        labels = [-1] * len(data.table)
        for row, label in zip(data.rows.tolist(), data.labels.tolist(), strict=True):
            labels[row] = label
        return Findings(
            name=summary.name,
            classes=[(label, summary.called(label)) for label in data.classes],
            labels=labels,
            queues=self.queues,
            file=str(self._file.path),
            next_command=self.next_command,
        )

    def decisions_version(self) -> str:
        return self._file.version()

    def decisions(self) -> DecisionList:
        with self._writing:
            version = self._file.version()
            found = self._file.read(self._samples)
        return DecisionList(
            version=version,
            made=list(found.by_row.items()),
            missing=list(found.missing.items()),
            problems=found.unclear + found.stale,
        )

    def decide(self, changes: Mapping[int, Decision | None]) -> None:
        for row, decision in changes.items():
            self._gallery(row)
            if decision is not None and decision.action == "relabel" and decision.label not in self._samples.classes:
                raise InputError(f"The data has no class {decision.label!r}.")
        with self._writing:
            self._file.change(self._samples, {row: self._plain(row, decision) for row, decision in changes.items()})

    def samples(self, rows: list[int], *, held_out: bool = False) -> SampleList:
        return SampleList(samples=[self._gallery(row, held_out).shown(row) for row in rows])

    def nearest(self, row: int, label: str | None) -> SampleList:
        if label is not None and label not in self._samples.classes:
            raise LookupError("The data has no such class.")
        return self.samples(self._gallery(row).nearest(row, label, _NEIGHBORS))

    def picture(self, row: int, side: int, *, held_out: bool = False) -> tuple[bytes, str]:
        picture = self._gallery(row, held_out).picture(row, side)
        if picture is None:
            raise LookupError("That sample has no picture.")
        return picture

    def _plain(self, row: int, decision: Decision | None) -> Decision | None:
        """Giving a sample the label that it has is keeping it."""
        if decision is None or (decision.action == "relabel" and decision.label != self._samples.labels[row]):
            return decision
        return Decision("drop" if decision.action == "drop" else "keep")

    def _gallery(self, row: int, held_out: bool = False) -> Gallery:
        gallery = self._held_out if held_out else self._data
        if gallery is None or row not in gallery:
            raise LookupError("No such sample was audited.")
        return gallery
