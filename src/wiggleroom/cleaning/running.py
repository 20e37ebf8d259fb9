"""One cleaning, from its options to the list of drops and the cleaned data."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

from wiggleroom._core.memory import budget
from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import Runner, thread_count
from wiggleroom.cleaning.decided import read_decisions, warn_of_unused_decisions
from wiggleroom.cleaning.destination import checked_destination
from wiggleroom.cleaning.drops import check_options, choose_drops
from wiggleroom.cleaning.in_memory import Cleaned, cleaned_data
from wiggleroom.cleaning.original import read_original
from wiggleroom.cleaning.summary import DropSummary
from wiggleroom.cleaning.writing import write_cleaned
from wiggleroom.findings.copies.earlier_results import with_confirmed_copies
from wiggleroom.options.commands import CleanOptions
from wiggleroom.results.result import Result


class Outcome(NamedTuple):
    table: pd.DataFrame
    summary: DropSummary
    data: Cleaned | None


def run_clean(result: Result, options: CleanOptions, *, in_memory: bool = False) -> Outcome:
    destination = None if options.write is None else checked_destination(options.write, result)
    check_options(result, options)
    gives_data = in_memory or destination is not None
    warnings: list[str] = []
    decisions = read_decisions(result, warnings) if options.decisions else {}
    if gives_data and not options.decisions:
        warn_of_unused_decisions(result, warnings)
    original = read_original(result) if gives_data else None
    if options.duplicates or options.near_duplicates or options.leaks:
        runner = Runner(thread_count(options.threads), budget(options.memory), Progress(options.quiet))
        result = with_confirmed_copies(result, runner, leaks=options.leaks)
    table, summary, edit = choose_drops(result, options, decisions, warnings)
    for warning in summary.warnings:
        Progress().say(f"Warning: {warning}")
    if original is None:
        return Outcome(table, summary, None)
    data = cleaned_data(original, edit) if in_memory else None
    if destination is not None:
        written = write_cleaned(original, edit, destination, Progress(options.quiet))
        summary = summary.changed(written=tuple(map(str, written.paths)), notes=tuple(written.notes))
    return Outcome(table, summary, data)
