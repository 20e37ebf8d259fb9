"""Reads and changes a folder's decisions.

Beside decisions.csv lies a file of pins, which say what each decided sample was. A line that a person added gets
its pin before the audit that it was written for is replaced. Every change reads both files afresh under a lock, so
edits from elsewhere are kept.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import replacing
from wiggleroom._core.records import Record
from wiggleroom.results.decisions.matching import Decision, Pin, Samples, StaleError, UnclearError, as_index, is_same_id
from wiggleroom.results.decisions.sheet import Line, Sheet

DECISIONS = "decisions.csv"
_PINS = "decisions.pins.json"
_LOCK_SECONDS = 5


class _Pins(Record):
    pins: list[Pin]


class _Match(NamedTuple):
    line: Line
    row: int | None  # None if the line is not applied
    pin: Pin | None


@dataclass
class Decisions:
    by_row: dict[int, Decision] = field(default_factory=dict)  # of samples in use, the latest last
    stale: list[str] = field(default_factory=list)  # lines whose samples have changed or gone, in words
    unclear: list[str] = field(default_factory=list)  # lines that do not say what to do
    missing: dict[int, Decision] = field(default_factory=dict)  # once made, and no longer in the file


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
        return _Reconciled(Sheet.read(self.path), self._pins(), samples).decisions

    def change(self, samples: Samples, changes: Mapping[int, Decision | None]) -> None:
        """Decide these rows, or with None take their decisions back. It is on disk when this returns."""
        with self._locked():
            sheet = Sheet.read(self.path)
            known = _Reconciled(sheet, self._pins(), samples)
            taken = {(row, samples.ids[row]) for row in changes}  # A stale line under such a name must give way.
            earlier = {match.row: match.line for match in known.matches}
            kept = [
                match
                for match in known.matches
                if match.row not in changes and not (match.pin and (match.pin.index, match.pin.id) in taken)
            ]
            for row, decision in changes.items():
                if decision is not None:
                    line = sheet.filled(earlier.get(row), (str(row), samples.ids[row], *decision))
                    kept.append(_Match(line, row, samples.pin(row, decision)))
            missing = [pin for row, pin in known.missing_pins.items() if row not in changes]
            sheet.lines = [match.line for match in kept]
            # If only the first write happens, a new line is matched as a person's would be.
            _write(self.path, sheet.encoded())
            self._write_pins([*(match.pin for match in kept if match.pin), *missing])

    def pin(self, samples: Samples) -> None:
        """Tie every line to the sample that it means now. decisions.csv itself is left as it is."""
        with self._locked():
            known = _Reconciled(Sheet.read(self.path), self._pins(), samples)
            self._write_pins([*(match.pin for match in known.matches if match.pin), *known.missing_pins.values()])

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

    def _write_pins(self, pins: list[Pin]) -> None:
        _write(self._pins_path, _Pins(pins=pins).model_dump_json().encode())


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class _Reconciled:
    """The lines of the file, each held against its pin and the samples."""

    def __init__(self, sheet: Sheet, pins: list[Pin], samples: Samples) -> None:
        self._samples = samples
        self._places = sheet.places()
        self._pin_of_id = {pin.id: pin for pin in pins}
        self._pins_at: dict[int, list[Pin]] = defaultdict(list)
        for pin in pins:
            self._pins_at[pin.index].append(pin)
        self._claimed: set[tuple[int, str]] = set()
        self.decisions = Decisions()
        self.matches = [self._match(line) for line in sheet.lines]
        self.missing_pins: dict[int, Pin] = {}
        for pin in pins:
            if (pin.index, pin.id) not in self._claimed:
                self._note_missing(pin)

    def _match(self, line: Line) -> _Match:
        index_cell, name, action, label = (line.cells[at] if at < len(line.cells) else "" for at in self._places)
        where = f"Line {line.number} ({name or index_cell})"
        pin = None
        try:
            index = as_index(index_cell)
            if index is None and not name:
                raise UnclearError("it names no sample")
            pin = self._pin_for(index, name)
            if not action.strip():  # A person has yet to decide, or has taken it back.
                return _Match(line, None, None)
            decision = self._samples.decision(action, label)
            row = self._samples.named(index, name) if pin is None else self._samples.pinned(pin, decision)
            pin = pin or self._samples.pin(row, decision)
            if self._samples.is_used[row]:
                self._apply(row, decision)
        except UnclearError as error:
            self.decisions.unclear.append(f"{where}: {error}.")
            return _Match(line, None, pin)
        except StaleError as error:
            self.decisions.stale.append(f"{where}: {error}.")
            return _Match(line, None, pin)
        if (pin.action, pin.new_label) != decision:
            pin = pin.changed(action=decision.action, new_label=decision.label)
        return _Match(line, row, pin)

    def _apply(self, row: int, decision: Decision) -> None:
        if decision.action == "relabel" and decision.label not in self._samples.classes:
            raise UnclearError(f"the data has no class {decision.label!r}")
        self.decisions.by_row.pop(row, None)
        self.decisions.by_row[row] = decision

    def _pin_for(self, index: int | None, name: str) -> Pin | None:
        if index is None:
            pin = self._pin_of_id.get(name)
        else:
            pin = next((pin for pin in self._pins_at.get(index, ()) if not name or is_same_id(name, pin.id)), None)
        if pin is not None:
            self._claimed.add((pin.index, pin.id))
        return pin

    def _note_missing(self, pin: Pin) -> None:
        decision = Decision(pin.action, pin.new_label)
        try:
            row = self._samples.pinned(pin, decision)
        except StaleError:
            return
        if self._samples.is_used[row] and row not in self.decisions.by_row:
            self.decisions.missing[row] = decision
            self.missing_pins[row] = pin
