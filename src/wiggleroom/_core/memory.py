"""Sizes of memory: what is free, and what the user typed."""

import re
from pathlib import Path

import psutil

from wiggleroom._core.errors import InputError

LEAST_BUDGET = 16 << 20
_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_inactive_file"),
)


def free_memory() -> int:
    """Bytes that this process can still take, a container's limit included."""
    free = int(psutil.virtual_memory().available)
    for limit, usage, stat, reclaimable in _CGROUP_FILES:
        try:
            room = int((_CGROUP / limit).read_text()) - int((_CGROUP / usage).read_text())
            counters = dict(line.split() for line in (_CGROUP / stat).read_text().splitlines())
        except (OSError, ValueError):  # No such controller, or its limit is "max".
            continue
        free = min(free, room + int(counters.get(reclaimable, 0)))
    return free


def budget(size: int | str | None) -> int:
    """The working-memory budget in bytes: as typed ('512M', '2G'), or half of what is free."""
    if size is None:
        return max(free_memory() // 2, LEAST_BUDGET)
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)i?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"--memory takes a size such as 512M or 2G, not {size!r}.")
    amount = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    if amount < LEAST_BUDGET:
        raise InputError(f"--memory {size} is too small: give at least {format_size(LEAST_BUDGET)}.")
    return amount


def format_size(amount: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if amount < 1000:
            return f"{amount:.3g} {unit}"
        amount /= 1024
    return f"{amount:,.1f} TB"
