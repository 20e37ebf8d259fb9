"""How a command opens its result, and how it ends. Commands import this only once they run, as it loads NumPy."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from wiggleroom._core.progress import Progress
from wiggleroom._core.records import to_json
from wiggleroom._core.runner import thread_count
from wiggleroom._core.terminal import answer, answer_in_colour, nearby
from wiggleroom._core.types import Json
from wiggleroom.api.result import REPORT
from wiggleroom.data.reading import Reading
from wiggleroom.display.blocks import Verdict
from wiggleroom.display.wording import Statement
from wiggleroom.options.reading import ReadingOptions
from wiggleroom.report.terminal import USUAL_WIDTH, verdict_lines
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store
from wiggleroom.topics import follow_decisions

_NARROWEST = 50
_WIDEST = 100


def opened(store: Store, moved: str | None, threads: int | None, quiet: bool, *, mending: bool = False) -> Result:
    result = store.open(mending=mending)
    result.sets.moved = moved
    result.sets.reading = Reading(ReadingOptions(), Progress(quiet), thread_count(threads))
    if moved is not None:
        _ = result.data  # Check it now, even if this command would not need it.
    follow_decisions(result)
    return result


@contextmanager
def changing(store: Store, moved: str | None, threads: int | None, quiet: bool) -> Iterator[Result]:
    """A result, as it is once we are its folder's only writer."""
    if not store.holds_result():
        store.open()  # This raises, before a lock would create the folder.
    with store.locked():
        yield opened(store, moved, threads, quiet, mending=True)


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
