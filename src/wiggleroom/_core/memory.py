"""Sizes of memory: what is free, and what the user typed."""

import math
import os
import re
import tempfile

import numpy as np
import psutil
from numpy.typing import DTypeLike

from wiggleroom._core.cgroups import memory_rooms
from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array

LEAST_BUDGET = 16 << 20


def free_memory() -> int:
    """Bytes that this process can still take, a container's limit included."""
    return min([int(psutil.virtual_memory().available), *memory_rooms()])


def budget(size: int | str | None) -> int:
    """The working-memory budget in bytes: as typed ('512M', '2G'), or half of what is free."""
    if size is None:
        return max(free_memory() // 2, LEAST_BUDGET)
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)i?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"--memory takes a size such as 512M or 2G, not {size!r}.")
    number, prefix = match.groups()
    power = " kmgt".index(prefix or " ")
    amount = int(float(number) * 1024**power)
    if amount < LEAST_BUDGET:
        raise InputError(f"--memory {size} is too small: give at least {format_size(LEAST_BUDGET)}.")
    return amount


def data_sized(shape: tuple[int, ...], dtype: DTypeLike, memory: int) -> Array:
    """Zeros for another form of the data. Past a quarter of the budget, they are mapped from a temporary file."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= memory // 4:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error here, and no crash later.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, dtype, "w+", shape=shape).view(np.ndarray)


def format_size(amount: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if amount < 1000:
            return f"{amount:.3g} {unit}"
        amount /= 1024
    return f"{amount:,.1f} TB"
