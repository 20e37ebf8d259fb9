"""The decisions that a cleaning applies."""

from __future__ import annotations

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.terminal import command, nearby
from wiggleroom.results.decisions.file import DecisionFile
from wiggleroom.results.decisions.matching import Asked, Decision, samples_of
from wiggleroom.results.result import Result


def read_decisions(result: Result, warnings: list[str]) -> dict[Asked, Decision]:
    if result.folder is None:
        raise InputError(
            "Decisions are kept in a result's folder, and this result has none. Save it, or audit with out=FOLDER, "
            "and review that folder."
        )
    file = DecisionFile(result.folder)
    if not file.path.exists():
        raise InputError(f"There is no {file.path}. Make decisions with: {command('review', nearby(result.folder))}")
    found = file.read(samples_of(result))
    if found.unclear:
        raise InputError(f"Some lines of {file.path} do not say what to do. Mend them: {listing(found.unclear, 5)}")
    if found.stale:
        warnings.append(
            f"Left out {counted(len(found.stale), 'decision')} on samples that have changed or gone: "
            f"{listing(found.stale, 5)}"
        )
    return found.answers


def warn_of_unused_decisions(result: Result, warnings: list[str]) -> None:
    if result.folder is not None and (file := DecisionFile(result.folder)).has_lines():
        warnings.append(f"The decisions in {file.path} are not applied. To apply them, add --decisions.")
