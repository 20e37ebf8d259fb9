"""Saves a result together with the files for people, so that none of them shows an older one."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.progress import Progress
from wiggleroom.auditing.suspects import VIEWS
from wiggleroom.results.data_sets import DATA
from wiggleroom.results.decisions.samples import samples_of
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
    origin = result.folder
    with store.locked():
        store.save(result, VIEWS, overwrite=overwrite)
        if origin is not None and origin != store.path:
            _bring_decisions(result, Store(origin), store)
        if report and not store.has_intact(REPORT):
            draw_report(result, store)


def _bring_decisions(result: Result, origin: Store, store: Store) -> None:
    if not origin.decisions.has_lines():
        return
    try:
        samples = samples_of(result)
        # The folder may have been audited again since, and then its lines speak of that audit's rows.
        there = origin.salvage().result
        is_same = DATA not in there.entries or there.entries[DATA].settings == result.entries[DATA].settings
        differing = store.decisions.take_in(samples, origin.decisions, samples if is_same else samples_of(there))
    except InputError as error:
        Progress().say(f"Warning: the decisions in {origin.decisions.path} did not come along. {error}")
        return
    if differing:
        Progress().say(
            f"Warning: {store.decisions.path} already had other decisions on {counted(differing, 'sample')} than "
            f"{origin.decisions.path}, and keeps its own."
        )


def draw_report(result: Result, store: Store) -> None:
    """For a result that has just been saved, under the same lock."""
    from wiggleroom.report.page import render  # Matplotlib is slow to import.

    store.attach(REPORT, render(result))
