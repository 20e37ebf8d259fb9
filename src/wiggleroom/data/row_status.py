"""Keeps track of which input rows are used, excluded or skipped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array
from wiggleroom.data.exclusions import excluded_rows
from wiggleroom.data.raw import Raw
from wiggleroom.options.reading import ReadingOptions


class RowStatus:
    """The user excludes rows, and validation skips those that it cannot use."""

    def __init__(self, raw: Raw, options: ReadingOptions) -> None:
        count = raw.row_count
        self.ids = np.array(np.arange(count).astype(str) if raw.ids is None else raw.ids, object)
        self._strict = options.strict
        self._status = np.full(count, "used", object)
        self._status[excluded_rows(options.exclude, self.ids)] = "excluded"
        self._reason = np.full(count, None, object)
        self.skip(raw.skipped)

    @property
    def used(self) -> Array:
        rows = np.flatnonzero(self._status == "used")
        if not len(rows):
            raise InputError("No rows are left: all of them are excluded or skipped.")
        return rows

    def skip(self, reasons: dict[int, str]) -> None:
        rows = [row for row in reasons if self._status[row] == "used"]
        self._status[rows] = "skipped"
        self._reason[rows] = [reasons[row] for row in rows]
        if rows and self._strict:
            raise InputError(f"--strict refuses to skip {self._with_reasons(rows)}.")

    def skip_all(self, rows: Array, reason: str) -> None:
        self.skip(dict.fromkeys(rows.tolist(), reason))

    def notes(self) -> list[str]:
        notes = []
        excluded = np.flatnonzero(self._status == "excluded")
        if len(excluded):
            notes.append(f"Excluded {counted(len(excluded), 'row')}.")
        skipped = np.flatnonzero(self._status == "skipped")
        if len(skipped):
            notes.append(f"Skipped {counted(len(skipped), 'row')}: {self._with_reasons(skipped)}.")
        return notes

    def table(self, labels: Array, shown: Sequence[str] | None) -> pd.DataFrame:
        """One line for each input row, as `LabelledData.table` has it."""
        table = pd.DataFrame({"index": np.arange(len(labels)), "id": self.ids, "status": self._status})
        table["label"] = pd.Series(labels, dtype="string").mask(labels == "")
        if any(self._reason):
            table["reason"] = pd.Series(self._reason, dtype="string")
        if shown is not None:
            table["shown"] = shown
        return table

    def _with_reasons(self, rows: Iterable[int]) -> str:
        return listing((f"{self.ids[row]} ({self._reason[row]})" for row in rows), 5)
