"""Saves a result together with the files for people, so that none of them shows an older one."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.auditing.suspects import VIEWS
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store

REPORT = "report.html"


def has_report(*folders: Path | None) -> bool:
    for folder in filter(None, folders):
        try:
            if Store(folder).lists(REPORT):
                return True
        except InputError:  # A folder that has been damaged since is no reason not to save elsewhere.
            continue
    return False


def save(result: Result, store: Store, *, overwrite: bool = False, report: bool) -> None:
    """The result is safe before the report is drawn. Without `report`, an outdated one is removed."""
    with store.locked():
        store.save(result, VIEWS, overwrite=overwrite)
        if report and not store.has_intact(REPORT):
            draw_report(result, store)


def draw_report(result: Result, store: Store) -> None:
    """For a result that has just been saved, under the same lock."""
    from wiggleroom.report.page import render  # Matplotlib is slow to import.

    store.attach(REPORT, render(result))
