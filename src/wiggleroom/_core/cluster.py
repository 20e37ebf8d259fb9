"""Runs a job's tasks on Dask distributed.

The data reaches each worker through a task, never by scattering, so it is rebuilt when a worker is lost. A
many-threaded worker then shares one copy, and one cache of Gram matrices, among its threads.
"""

from __future__ import annotations

import io
import pickle
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from wiggleroom._core.errors import InputError, WiggleroomError, import_extra
from wiggleroom._core.types import Array, Arrays

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._values: Array | None = None
        self._remote: Any = None

    def share(self, values: Array, read: Callable[[], Array | None] | None) -> None:
        """Put the data on the cluster once for all jobs: by `read` if workers can see the source, else by value."""
        self._values = values
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from None
        if read is not None:
            self._remote = self._client.submit(read, pure=False)
            if self._client.submit(_is_loaded, self._remote, pure=False).result():
                return
        self._remote = self._send(values)

    def _send(self, value: Any) -> Any:
        import warnings

        from dask import delayed

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.compute(delayed(value, name=f"wiggleroom-{uuid.uuid4().hex}", traverse=False))

    @contextmanager
    def executor(self, job: Any) -> Iterator[tuple[Callable[[Any], Future[Arrays]], int]]:
        """A function that submits one task, and how many to keep in flight."""
        file = io.BytesIO()
        pickler = pickle.Pickler(file, protocol=5)
        pickler.persistent_id = lambda item: "values" if _same(item, self._values) else None  # type: ignore[method-assign]
        pickler.dump(job)
        remote = self._client.submit(_unpack, self._send(file.getvalue()), self._remote, pure=False)
        pending: dict[Any, Future[Arrays]] = {}

        def finished(done: Any) -> None:
            local = pending.pop(done)
            try:
                local.set_result(done.result())
            except Exception as error:
                lost = WiggleroomError(f"The Dask cluster could not finish a task: {type(error).__name__}: {error}")
                local.set_exception(lost)

        def submit(task: Any) -> Future[Arrays]:
            future = self._client.submit(_call, remote, pickle.dumps(task), pure=False)
            local = pending[future] = Future()
            future.add_done_callback(finished)
            return local

        try:
            yield submit, max(2, 2 * sum(self._client.nthreads().values()))
        finally:
            if pending and self._client.status == "running":
                self._client.cancel(list(pending))


@contextmanager
def connected(scheduler: str | None, client: Any) -> Iterator[Cluster | None]:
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


def _same(item: Any, values: Array | None) -> bool:
    if values is None or type(item) is not type(values):
        return False
    return bool(item.__array_interface__ == values.__array_interface__)


def _is_loaded(values: Array | None) -> bool:
    return values is not None


def _unpack(job: bytes, values: Array | None) -> Any:
    if values is None:
        raise WiggleroomError("a worker cannot read the data at the path where another worker found it")
    threadpool_limits(1, "blas")  # The worker's threads are the parallelism.
    view = values.view()
    view.flags.writeable = False
    unpickler = pickle.Unpickler(io.BytesIO(job))
    unpickler.persistent_load = lambda _: view  # type: ignore[method-assign]
    return unpickler.load()


def _call(job: Any, task: bytes) -> Arrays:
    result: Arrays = job(pickle.loads(task))
    return result
