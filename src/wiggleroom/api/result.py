"""The result as the user holds it."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from wiggleroom._core.types import Json
from wiggleroom.api.saving import has_report, save
from wiggleroom.auditing.parts.ceiling import ceiling_table
from wiggleroom.auditing.parts.hull import critical_points
from wiggleroom.auditing.suspects import suspects
from wiggleroom.data.dataset import Dataset
from wiggleroom.options.shared import PathLike
from wiggleroom.report.notebook import notebook_html
from wiggleroom.report.statements import details
from wiggleroom.report.terminal import verdict_lines
from wiggleroom.report.verdict import verdict
from wiggleroom.results.critical import CriticalPoints
from wiggleroom.results.result import ResultHandle
from wiggleroom.results.store import Store


class AuditResult(ResultHandle):
    """What `audit` and `open_audit` return."""

    def __repr__(self) -> str:
        return "\n".join(line.plain for line in verdict_lines(verdict(self._result)))

    def _repr_html_(self) -> str:
        return notebook_html(verdict(self._result), details(self._result))

    @property
    def summary(self) -> Json:
        """summary.json as a dict."""
        return self._result.summary

    @property
    def samples(self) -> pd.DataFrame:
        """One row for each input row."""
        return self._result.samples

    @property
    def against(self) -> pd.DataFrame | None:
        """One row for each row of the held-out set, if there is one."""
        return self._result.table("against") if self._result.has_table("against") else None

    @property
    def probes(self) -> dict[str, pd.DataFrame]:
        """For each probed model, a table with one row for each sample and measurement."""
        names = self.summary.get("probe", {}).get("models", ())
        return {name: self._result.table(f"probe-{name}") for name in names}

    @property
    def suspects(self) -> pd.DataFrame:
        """The table of suspects.csv: conflicting duplicates, then the most doubtful labels."""
        return suspects(self._result)

    @property
    def data(self) -> Dataset:
        """The audited data. An opened result reads it again on first use, and notices if it has changed."""
        return Dataset(self._result.data)

    def critical_points(self, kind: str = "local") -> CriticalPoints:
        """The "local" or "global" critical pairs, each sample's "nearest" hull, or "all" pairs if they were kept."""
        return critical_points(self._result, kind)

    def ceiling(self, norm: str = "l2") -> pd.DataFrame:
        """The best robust accuracy on these samples in "l2" or "linf": at each `epsilon`, `at_least` and `at_most`.

        Both are bounds at the listed radii. Between two of them, the later `at_least` and the earlier `at_most` hold.
        """
        return ceiling_table(self._result, norm)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the result folder, whole or not at all, and bring its report up to date if it has one.

        Work that the folder holds for the same data is kept, and becomes part of this result too. With
        `overwrite` the folder holds this result alone afterwards, whatever it held before.
        The decisions of the result's earlier folder come along. Those that the new folder has always stay.
        """
        store = Store(path)
        save(self._result, store, overwrite=overwrite, report=has_report(self._result.folder, store.path))
        return store.path
