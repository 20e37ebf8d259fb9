"""A store for what the tasks of one job share within a process."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")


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
