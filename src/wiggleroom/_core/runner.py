"""Runs lists of pure block tasks: on threads or a Dask cluster, with or without checkpoints.

A job is a picklable object, called once for each task, that returns named arrays. Results
are merged in whatever order they finish, so every merge breaks its ties by index.
"""

from __future__ import annotations

import hashlib
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar, cast

from wiggleroom._core.errors import whole_number
from wiggleroom._core.files import read_arrays, write_arrays
from wiggleroom._core.memory import budget
from wiggleroom._core.processors import single_blas_thread, usable_processors
from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Arrays

T = TypeVar("T")
if TYPE_CHECKING:
    from wiggleroom._core.cluster import Cluster

_WAIT_SECONDS = 0.5
_thread = threading.local()


class Cache:
    """Builds each entry once, however many threads ask, and keeps the `capacity` last used.

    It pickles as empty, so a job can be sent to a worker, which builds its own entries.
    """

    def __init__(self, capacity: int = 1 << 30) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[threading.Lock, list[object]]] = OrderedDict()

    def __reduce__(self) -> tuple[type[Cache], tuple[int]]:
        return Cache, (self._capacity,)

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        with self._lock:
            building, box = self._entries.setdefault(key, (threading.Lock(), []))
            self._entries.move_to_end(key)
            if len(self._entries) > self._capacity:
                self._entries.popitem(last=False)
        with building:
            if not box:
                box.append(build())
        return cast(T, box[0])


class Task(Protocol):
    @property
    def cost(self) -> float: ...


TaskT = TypeVar("TaskT", bound=Task)


class Span(NamedTuple):
    """The commonest task: some items in a row."""

    start: int
    stop: int

    @property
    def cost(self) -> float:
        return self.stop - self.start


def spans(count: int, size: int) -> list[Span]:
    return [Span(start, min(start + size, count)) for start in range(0, count, size)]


class _StoppedError(Exception):
    """Ends a task whose run was interrupted or has failed."""


def stop_if_asked() -> None:
    """Tasks call this between kernels, so that Ctrl-C need not wait for them."""
    if hasattr(_thread, "stop") and _thread.stop.is_set():
        raise _StoppedError


def thread_count(threads: int | None) -> int:
    return usable_processors() if threads is None else whole_number(threads, "--threads")


def interruptibly(work: Callable[[], T]) -> T:
    """Do long work on another thread, since Python sees Ctrl-C only between this one's calls into compiled code.

    The work must release the GIL in its long calls, and call `stop_if_asked` between them.
    """
    with _stoppable_pool(1) as pool:
        future = pool.submit(work)
        while not wait([future], timeout=_WAIT_SECONDS).done:
            pass
        return future.result()


@contextmanager
def _stoppable_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """On the way out it asks its tasks to stop, and does not wait for them."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(_thread, "stop", stop))
    try:
        yield pool
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class Runner:
    threads: int = field(default_factory=lambda: thread_count(None))
    memory: int = field(default_factory=lambda: budget(None))
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))
    checkpoints: Path | None = None
    cluster: Cluster | None = None
    title: str = "Measuring"

    def step(self, name: str, title: str | None = None) -> Runner:
        """The runner for one named step. Each `run` needs its own, since the name keys its checkpoints."""
        folder = self._folder(name)
        return replace(self, checkpoints=folder, title=title or self.title)

    def run(
        self,
        job: Callable[[TaskT], Arrays],
        tasks: Sequence[TaskT],
        merge: Callable[[TaskT, Arrays], None],
        *,
        hint: Callable[[TaskT], TaskT] = lambda task: task,
        workers: int = 1 << 30,
    ) -> None:
        """Call `merge(task, job(hint(task)))` for every task, with at most `workers` local threads.

        `hint` runs just before a task starts and may add bounds from the results so far. Those may save
        work, but must not change what the merged result comes to.
        """
        running: dict[Future[Arrays], int] = {}
        # Another memory budget may cut the work differently, and must not pick up these results.
        folder = self._folder(hashlib.sha256(repr(tasks).encode()).hexdigest()[:16])
        threads = min(self.threads, max(workers, 1))
        with (
            self.progress.bar(self.title, sum(task.cost for task in tasks)) as advance,
            self._executor(job, threads) as (submit, slots),
        ):

            def finish(number: int, result: Arrays) -> None:
                merge(tasks[number], result)
                advance(tasks[number].cost)

            def drain(keep: int) -> None:
                while len(running) > keep:
                    done = wait(running, timeout=_WAIT_SECONDS, return_when=FIRST_COMPLETED).done
                    if not done and self.cluster is not None:
                        self.cluster.check_alive()
                    for future in done:
                        number = running.pop(future)
                        result = future.result()
                        _store(folder, number, result)
                        finish(number, result)

            for number, task in enumerate(tasks):
                stored = _stored(folder, number)
                if stored is not None:
                    finish(number, stored)
                    continue
                drain(slots - 1)
                running[submit(hint(task))] = number
            drain(0)

    def _folder(self, name: str) -> Path | None:
        return None if self.checkpoints is None else self.checkpoints / name

    @contextmanager
    def _executor(
        self, job: Callable[[TaskT], Arrays], threads: int
    ) -> Iterator[tuple[Callable[[TaskT], Future[Arrays]], int]]:
        """A function that submits one task, and how many to keep in flight."""
        if self.cluster is not None:
            with self.cluster.executor(job) as remote:
                yield remote
            return
        with single_blas_thread(), _stoppable_pool(threads) as pool:
            yield lambda task: pool.submit(job, task), threads + 1  # One waits, so no thread idles during a merge.


def _store(folder: Path | None, number: int, result: Arrays) -> None:
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        write_arrays(folder / f"{number}.npz", result)


def _stored(folder: Path | None, number: int) -> Arrays | None:
    if folder is None:
        return None
    try:
        return read_arrays(folder / f"{number}.npz")
    except (OSError, EOFError, ValueError, zipfile.BadZipFile):  # Absent, or cut short by a power failure.
        return None
