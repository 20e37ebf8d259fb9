"""Runs a job's tasks on Dask distributed.

The data reaches each worker through a task, never by scattering, so it is rebuilt when a worker is lost. A
many-threaded worker then shares one copy, and one cache of Gram matrices, among its threads.
"""

from __future__ import annotations

import io
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from wiggleroom._core.errors import InputError, WiggleroomError, import_extra, listing
from wiggleroom._core.types import Array, Arrays
from wiggleroom._core.version import VERSION

# Dask is optional, and gives its clients and futures no usable types.
DaskObject: TypeAlias = Any
TaskT = TypeVar("TaskT")

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30
_POLL_SECONDS = 0.1


class Cluster:
    def __init__(self, client: DaskObject) -> None:
        self._client = client
        self._values: Array | None = None
        self._remote: DaskObject = None

    def share(self, values: Array, read: Callable[[], Array | None] | None) -> None:
        """Put the data on the cluster once for all jobs: by `read` if workers can see the source, else by value."""
        self._values = values
        if read is not None:
            self._remote = self._client.submit(read, pure=False)
            loaded = self._client.submit(_is_loaded, self._remote, pure=False)
            while not loaded.done():
                self.check_alive()
                time.sleep(_POLL_SECONDS)
            if loaded.result():
                return
        self._remote = self._send(values)

    def check_workers(self) -> None:
        """Before any work: there must be workers, and all must have this version."""

        def installed_version() -> str:  # A local function travels whole, so it runs where ours is missing too.
            try:
                return str(__import__("wiggleroom").__version__)
            except ImportError:
                return "none"

        if not self._wait_for_a_worker():
            raise InputError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.")
        versions = self._client.run(installed_version)
        others = [f"{worker} has {version}" for worker, version in versions.items() if version != VERSION]
        if others:
            raise InputError(f"Every Dask worker needs wiggleroom version {VERSION}, but {listing(others, 3)}.")

    def check_alive(self) -> None:
        """While tasks are awaited: the scheduler would keep them for ever if all its workers were gone."""
        if not self._wait_for_a_worker():
            raise WiggleroomError("The Dask cluster has lost all its workers, and no new one has joined")

    def _wait_for_a_worker(self) -> bool:
        deadline = time.monotonic() + _WORKER_SECONDS
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _send(self, value: Array | bytes) -> DaskObject:
        import warnings

        from dask import delayed

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.compute(delayed(value, name=f"wiggleroom-{uuid.uuid4().hex}", traverse=False))

    @contextmanager
    def executor(self, job: Callable[[TaskT], Arrays]) -> Iterator[tuple[Callable[[TaskT], Future[Arrays]], int]]:
        """A function that submits one task, and how many to keep in flight."""
        pickled = self._send(_pack(job, self._values))
        remote = self._client.submit(_unpack, pickled, self._remote, pure=False)
        pending: dict[DaskObject, Future[Arrays]] = {}

        def finished(done: DaskObject) -> None:
            local = pending.pop(done)
            try:
                local.set_result(done.result())
            except Exception as error:
                lost = WiggleroomError(f"The Dask cluster could not finish a task: {type(error).__name__}: {error}")
                local.set_exception(lost)

        def submit(task: TaskT) -> Future[Arrays]:
            future = self._client.submit(_call, remote, pickle.dumps(task), VERSION, pure=False)
            local: Future[Arrays] = Future()
            pending[future] = local
            future.add_done_callback(finished)
            return local

        try:
            yield submit, max(2, 2 * sum(self._client.nthreads().values()))
        finally:
            if pending and self._client.status == "running":
                self._client.cancel(list(pending))


@contextmanager
def connected(scheduler: str | None, client: DaskObject) -> Iterator[Cluster | None]:
    if scheduler is not None and client is not None:
        raise InputError("Give a scheduler address or a client, not both.")
    if scheduler is None:
        yield None if client is None else Cluster(client)
        return
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        own = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address, and that it runs.") from error
    with own:
        yield Cluster(own)


def _same(item: object, values: Array | None) -> bool:
    if values is None or type(item) is not type(values):
        return False
    return item.__array_interface__ == values.__array_interface__


def _pack(job: object, values: Array | None) -> bytes:
    """Pickle a job without the data, which `_unpack` puts back from the worker's own copy."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=5)
    pickler.persistent_id = lambda item: "values" if _same(item, values) else None  # type: ignore[method-assign]
    pickler.dump(job)
    return file.getvalue()


def _is_loaded(values: Array | None) -> bool:
    return values is not None


def _unpack(job: bytes, values: Array | None) -> object:
    if values is None:
        raise WiggleroomError("a worker cannot read the data at the path where another worker found it")
    threadpool_limits(1, "blas")  # The worker's threads are the parallelism.
    view = values.view()
    view.flags.writeable = False
    unpickler = pickle.Unpickler(io.BytesIO(job))
    unpickler.persistent_load = lambda _: view  # type: ignore[method-assign]
    return unpickler.load()


def _call(job: Callable[[object], Arrays], task: bytes, version: str) -> Arrays:
    installed = sys.modules["wiggleroom"].__version__
    if installed != version:  # This worker joined after the others were checked.
        raise WiggleroomError(f"a worker has wiggleroom version {installed}, and needs {version}")
    return job(pickle.loads(task))
