"""Reads and changes a folder's decisions.

Each question about a sample has its own answer, which the last line that speaks to it gives.

Beside decisions.csv lies a file of pins, which say what each decided sample was. A line that a person added gets
its pin before the audit that it was written for is replaced. Every change reads both files afresh under a lock, so
edits from elsewhere are kept.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import replacing
from wiggleroom._core.records import Record
from wiggleroom.results.decisions.matching import (
    About,
    Asked,
    Decision,
    Pin,
    Samples,
    StaleError,
    UnclearError,
    as_about,
    as_index,
    is_same_id,
)
from wiggleroom.results.decisions.sheet import Line, Sheet

DECISIONS = "decisions.csv"
_PINS = "decisions.pins.json"
_LOCK_SECONDS = 5


class _Pins(Record):
    pins: list[Pin]


class _Match(NamedTuple):
    line: Line
    pin: Pin | None
    answers: Mapping[Asked, Decision] = {}  # none if the line is not applied

    @property
    def said(self) -> tuple[Pin | None, frozenset[str]]:
        """The same for a line and its copy in a sheet with other columns."""
        return self.pin, frozenset(filter(None, self.line.cells))


@dataclass
class Decisions:
    answers: dict[Asked, Decision] = field(default_factory=dict)  # about samples in use, the latest last
    stale: list[str] = field(default_factory=list)  # lines whose samples have changed or gone, in words
    unclear: list[str] = field(default_factory=list)  # lines that do not say what to do
    missing: dict[Asked, Decision] = field(default_factory=dict)  # once given, and no longer in the file


class DecisionFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / DECISIONS
        self._pins_path = folder / _PINS

    def has_lines(self) -> bool:
        try:
            return bool(Sheet.read(self.path).lines)
        except InputError:
            return True

    def version(self) -> str:
        """Changes whenever the decisions may have."""
        stats = [path.stat() for path in (self.path, self._pins_path) if path.exists()]
        return "-".join(f"{stat.st_ino}.{stat.st_mtime_ns}.{stat.st_size}" for stat in stats)

    def read(self, samples: Samples) -> Decisions:
        return self._reconciled(samples).decisions

    def change(
        self, samples: Samples, changes: Mapping[Asked, Decision | None], expected: Mapping[Asked, Decision | None]
    ) -> None:
        """Give these answers, or with None take them back. They are all on disk when this returns.

        If any of the `expected` answers is not the one in the file, nothing changes.
        """
        with self._locked():
            known = self._reconciled(samples)
            for (row, question), answer in expected.items():
                now = known.decisions.answers.get((row, question))
                if now != answer:
                    raise InputError(
                        f"The decision on sample {samples.ids[row]} was changed elsewhere, and is now: "
                        f"{' '.join(filter(None, now or ['none']))}."
                    )

            def written(asked: Asked, decision: Decision, earlier: Line | None) -> _Match:
                row, question = asked
                line = known.sheet.filled(earlier, (str(row), samples.ids[row], *decision, question))
                return _Match(line, samples.pin(row, question, decision))

            names = {(row, samples.ids[row], about) for row, question in changes for about in (question, "")}
            kept: list[_Match] = []
            for match in known.matches:
                line, pin, answers = match
                if any(asked in changes for asked in answers):  # What it says to other questions still holds.
                    kept += [written(asked, answer, line) for asked, answer in answers.items() if asked not in changes]
                elif answers or not pin or (pin.index, pin.id, pin.about) not in names:  # A stale line gives way.
                    kept.append(match)
            earlier = {asked: match.line for match in known.matches for asked in match.answers}
            kept += [written(asked, new, earlier.get(asked)) for asked, new in changes.items() if new is not None]
            known.sheet.lines = [match.line for match in kept]
            # If only the first write happens, a new line is matched as a person's would be.
            _write(self.path, known.sheet.encoded())
            self._write_pins(kept, [pin for asked, pin in known.missing_pins.items() if asked not in changes])

    def pin(self, samples: Samples) -> None:
        """Tie every line to the sample that it means now. decisions.csv itself is left as it is."""
        with self._locked():
            known = self._reconciled(samples)
            self._write_pins(known.matches, known.missing_pins.values())

    def take_in(self, samples: Samples, source: DecisionFile, its_samples: Samples) -> int:
        """Add another folder's lines before this one's, so that these count where both answer a question.

        Returns how many samples have such answers that differ.
        """
        theirs = source._reconciled(its_samples)
        pins = [match.pin for match in theirs.matches if match.pin]
        offered = _Reconciled(theirs.sheet, pins, samples)
        with self._locked():
            ours = self._reconciled(samples)
            answers = ours.decisions.answers
            written = {match.said for match in ours.matches}
            new = [
                match._replace(line=ours.sheet.adopted(match.line, theirs.sheet))
                for match in offered.matches
                if (match.answers.keys() - answers.keys() if match.answers else match.said not in written)
            ]
            if new:
                matches = [*new, *ours.matches]
                ours.sheet.lines = [match.line for match in matches]
                # The pins go first, since without them a line could be taken for one about another sample.
                self._write_pins(matches, ours.missing_pins.values())
                _write(self.path, ours.sheet.encoded() if self.path.exists() else source.path.read_bytes())
        return len(
            {asked[0] for asked, answer in offered.decisions.answers.items() if answers.get(asked, answer) != answer}
        )

    def _reconciled(self, samples: Samples) -> _Reconciled:
        return _Reconciled(Sheet.read(self.path), self._pins(), samples)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with FileLock(self.path.with_name(".decisions.lock"), timeout=_LOCK_SECONDS):
                yield
        except Timeout:
            raise InputError(f"Another program has been writing to {self.path} for too long.") from None

    def _pins(self) -> list[Pin]:
        try:
            return _Pins.model_validate_json(self._pins_path.read_bytes()).pins
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise InputError(
                f"{self._pins_path} is damaged, so the decisions cannot be checked against their samples. If the data "
                "has not changed since they were made, delete it."
            ) from error

    def _write_pins(self, matches: list[_Match], missing: Iterable[Pin]) -> None:
        pins = [*(match.pin for match in matches if match.pin), *missing]
        _write(self._pins_path, _Pins(pins=pins).model_dump_json().encode())


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class _Reconciled:
    """The lines of the file, each held against its pin and the samples."""

    def __init__(self, sheet: Sheet, pins: list[Pin], samples: Samples) -> None:
        self.sheet = sheet
        self._samples = samples
        self._places = sheet.places()
        self._pins = pins
        self._pins_of: dict[int | str, list[int]] = defaultdict(list)  # by index, and by id
        for at, pin in enumerate(pins):
            self._pins_of[pin.index].append(at)
            self._pins_of[pin.id].append(at)
        self._claimed: set[int] = set()
        self.decisions = Decisions()
        self.matches = [self._match(line) for line in sheet.lines]
        self.missing_pins: dict[Asked, Pin] = {}
        for at, pin in enumerate(pins):
            if at not in self._claimed:
                self._note_missing(pin)

    def _match(self, line: Line) -> _Match:
        index_cell, name, action, label, about_cell = (
            line.cells[at] if at < len(line.cells) else "" for at in self._places
        )
        where = f"Line {line.number} ({name or index_cell})"
        pin = None
        try:
            index = as_index(index_cell)
            if index is None and not name:
                raise UnclearError("it names no sample")
            about = as_about(about_cell, self._samples.questions)
            pin = self._pin_for(index, name, about, action)
            if not action.strip():  # A person has yet to decide, or has taken it back.
                return _Match(line, None)
            decision = self._samples.decision(action, label)
            if pin is None:
                row = self._samples.named(index, name)
                pin = self._samples.pin(row, about, decision)
            else:
                pin = pin.deciding(about, decision)
                row = self._samples.pinned(pin)
            if self._samples.is_used[row]:
                return _Match(line, pin, self._apply(row, about, decision))
        except UnclearError as error:
            self.decisions.unclear.append(f"{where}: {error}.")
        except StaleError as error:
            self.decisions.stale.append(f"{where}: {error}.")
        return _Match(line, pin)

    def _apply(self, row: int, about: About, decision: Decision) -> dict[Asked, Decision]:
        if decision.action == "relabel" and decision.label not in self._samples.classes:
            raise UnclearError(f"the data has no class {decision.label!r}")
        answers = decision.answers(row, about, self._samples.questions)
        for asked in answers:
            self.decisions.answers.pop(asked, None)
        self.decisions.answers |= answers
        return answers

    def _pin_for(self, index: int | None, name: str, about: About, action: str) -> Pin | None:
        """The line's own pin or, if a person has added or edited the line, any that is for its sample."""
        pins = self._pins
        found = self._pins_of.get(name if index is None else index, [])
        found = [at for at in found if not name or is_same_id(name, pins[at].id)]
        if not found:
            return None
        best = min(found, key=lambda at: (pins[at].about != about, pins[at].action != action, at in self._claimed))
        if pins[best].about == about:
            self._claimed.add(best)
        return pins[best]

    def _note_missing(self, pin: Pin) -> None:
        try:
            row = self._samples.pinned(pin)
        except StaleError:
            return
        for asked, answer in (
            Decision(pin.action, pin.new_label).answers(row, pin.about, self._samples.questions).items()
        ):
            if self._samples.is_used[row] and asked not in self.decisions.answers:
                self.decisions.missing[asked] = answer
                self.missing_pins[asked] = pin.deciding(asked[1], answer)
