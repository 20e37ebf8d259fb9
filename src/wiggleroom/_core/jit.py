"""How kernels are compiled.

Kernels release the GIL and never allocate: the caller passes every buffer. That lets Numba leave out
reference counting, which would otherwise cost more than the arithmetic on small classes.

Numba's disk cache watches only an entry point's own file, though the machine code also holds its callees and their
constants. So each cache file's name starts with a fingerprint of all that a kernel can be compiled from.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, config

# Numba's and llvmlite's compile-time objects, for which neither library gives types.
Untyped: TypeAlias = Any

F = TypeVar("F", bound=Callable[..., object])

# A counter that starts as a literal 0 has every function it is passed to compiled twice.
ZERO = cast(int, np.int64(0))

# What kernels are compiled for: this processor's features, unless NUMBA_CPU_FEATURES names others.
CPU_FEATURES: str = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[1]
_KERNEL_FOLDERS = ("_core", "geometry")  # These import nothing from the rest of the package.
_CACHE_FILE = re.compile(r"([0-9a-f]{16})-.+\.nb[ic]")
_FINGERPRINTS_KEPT = 4  # Several environments or processors may share one cache.


@cache
def _fingerprint(folders: tuple[str, ...]) -> str:
    """A digest of the sources in these folders of the package, and of the compiler and its target."""
    sources = sorted(path for folder in folders for path in (_PACKAGE / folder).rglob("[!.]*.py"))
    if not sources:
        raise FileNotFoundError("The package has no source files, as in an archive or a frozen program.")
    versions = (numba.__version__, llvmlite.__version__, np.__version__)
    digest = hashlib.sha256(repr((versions, CPU_FEATURES, config.BOUNDSCHECK)).encode())
    for path in sources:
        digest.update(path.relative_to(_PACKAGE).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _source_folders(function: Callable[..., object]) -> tuple[str, ...]:
    """The folders that a kernel can be built from: the whole package, unless it lives in `_KERNEL_FOLDERS`."""
    file = Path(function.__code__.co_filename)
    if any(file.is_relative_to(_PACKAGE / folder) for folder in _KERNEL_FOLDERS):
        return _KERNEL_FOLDERS
    return (".",)


def _remove_stale(folder: Path, current: str) -> None:
    """Delete the cache files of all but the fingerprints that were written last."""
    files: dict[str, list[Path]] = {}
    for path in folder.iterdir():
        match = _CACHE_FILE.fullmatch(path.name)
        if match and match[1] != current:
            files.setdefault(match[1], []).append(path)
    newest_first = sorted(files.values(), key=lambda paths: -max(path.stat().st_mtime_ns for path in paths))
    for paths in newest_first[_FINGERPRINTS_KEPT - 1 :]:
        for path in paths:
            path.unlink(missing_ok=True)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, in the folder that Numba chooses, with the fingerprint in the names of its files.

    Inside the index it would come too late: Numba unpickles an index first, and a stale one may name lost classes.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._fingerprint = _fingerprint(_source_folders(function))
        name = f"{self._fingerprint}-{self._impl.filename_base}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, self._fingerprint)

    def save_overload(self, signature: Untyped, compiled: Untyped) -> None:
        with suppress(OSError):  # A full disk, or another process's tidying, must not fail the call.
            super().save_overload(signature, compiled)
            _remove_stale(Path(self.cache_path), self._fingerprint)


def kernel(function: F) -> F:
    """An entry point from Python, cached on disk together with all that it calls."""
    dispatcher = numba.njit(nogil=True, fastmath=False, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # Nowhere to write or no sources to read, so compile in every process.
        dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)


def inner(function: F) -> F:
    """A function that only kernels may call. Having no Python wrapper halves its compile time."""
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=False, **_OPTIONS)(function))


def reduction(function: F) -> F:
    """An inner leaf loop over finite numbers, whose sums and minima may be taken in any order."""
    flags = {"reassoc", "contract", "nsz", "nnan"}
    return cast(F, numba.njit(no_cpython_wrapper=True, fastmath=flags, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """An inner function that is called too often to afford passing its tuples of arrays."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, fastmath=False, **_OPTIONS)(function))
