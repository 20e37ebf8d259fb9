"""How every command ends: plain lines, what was written, and the next command."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence

from wiggleroom._core.records import to_json
from wiggleroom._core.shell import nearby
from wiggleroom._core.terminal import answer, answer_in_colour
from wiggleroom._core.types import Json
from wiggleroom.api.saving import REPORT
from wiggleroom.report.findings import Verdict
from wiggleroom.report.terminal import USUAL_WIDTH, verdict_lines
from wiggleroom.report.wording import Statement
from wiggleroom.results.store import Store

_NARROWEST = 50
_WIDEST = 100


def location(store: Store) -> str:
    return f"Report: {nearby(store.path / REPORT)}" if store.lists(REPORT) else f"Result: {nearby(store.path)}"


def end(
    summary: Json,
    verdict: Verdict,
    files: Sequence[str],
    details: Iterable[Statement] | None,
    *,
    as_json: bool,
    quiet: bool,
) -> None:
    """`files` are lines that say what was written, and `details` the full figures if --details asks for them."""
    if as_json:
        answer(to_json(summary).rstrip())
    elif not quiet:
        width = max(_NARROWEST, min(shutil.get_terminal_size((USUAL_WIDTH, 24)).columns, _WIDEST))
        answer_in_colour(verdict_lines(verdict, width, files=files, details=details))
