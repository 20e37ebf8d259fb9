"""How the commands open a result, and how they end. They import this only once they run, as it loads NumPy."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from wiggleroom._core.progress import Progress
from wiggleroom._core.records import to_json
from wiggleroom._core.runner import thread_count
from wiggleroom._core.types import Json
from wiggleroom.api.saving import REPORT
from wiggleroom.data.reading import Reading
from wiggleroom.options.reading import ReadingOptions
from wiggleroom.report.wording import Statement
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store

_WIDEST = 110


def opened(store: Store, moved: str | None, threads: int | None, quiet: bool, *, mending: bool = False) -> Result:
    result = store.open(mending=mending)
    result.sets.moved = moved
    result.sets.reading = Reading(ReadingOptions(), Progress(quiet), thread_count(threads))
    if moved is not None:
        _ = result.data  # Check it now, even if this command would not need it.
    return result


@contextmanager
def changing(store: Store, moved: str | None, threads: int | None, quiet: bool) -> Iterator[Result]:
    """A result, as it is once we are its folder's only writer."""
    if not store.holds_result():
        store.open()  # This raises, before a lock would create the folder.
    with store.locked():
        yield opened(store, moved, threads, quiet, mending=True)


def location(store: Store) -> str:
    return f"Report: {store.path / REPORT}" if store.lists(REPORT) else f"Result: {store.path}"


def show(summary: Json, statements: Iterable[Statement], closing: str, as_json: bool, quiet: bool) -> None:
    if as_json:
        print(to_json(summary), end="")
    elif not quiet:
        width = min(shutil.get_terminal_size().columns, _WIDEST)
        for topic, text, kind in statements:
            print(f"{topic} [{kind}]" if kind else topic)
            first, *examples = text.split("\n")
            print(textwrap.fill(first, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False))
            for line in examples:
                print(
                    textwrap.fill(line, width, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False)
                )
        print(f"\n{closing}")
