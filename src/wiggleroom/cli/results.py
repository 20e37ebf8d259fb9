"""How the commands open a result. They import this only once they run, as it loads NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.reading import Reading
from wiggleroom.options.reading import ReadingOptions
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store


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
