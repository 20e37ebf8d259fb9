"""The limits that Linux's control groups set on this process, as in a container, a cluster's job or a service.

A limit may stand on the process's own group or on any above it. Versions 1 and 2 keep them in different files.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def cpu_quotas() -> Iterator[float]:
    """In processors' worth of time."""
    for folder in _folders("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):  # The other version's file, or the limit is "max".
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield quota / period


def memory_rooms() -> Iterator[int]:
    """Bytes that are left under each limit. Cached files make way, also those that were read lately."""
    for folder in _folders("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counters = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                cached = sum(int(counters.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                yield max(room + cached, 0)


def _folders(controller: str) -> Iterator[Path]:
    """In a container the mount's top is often the group itself, and the longer paths do not exist."""
    try:
        lines = _MEMBERSHIPS.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(place.lstrip("/"))
            top = _MOUNT / controller if controllers else _MOUNT
            yield from (top / each for each in (group, *group.parents))
