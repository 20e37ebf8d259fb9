"""Whole-or-nothing writes that are as private as their sources, arrays without pickles, and the user's own code."""

from __future__ import annotations

import importlib
import importlib.util
import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Arrays

_READ, _ENTER = stat.S_IROTH, stat.S_IXOTH
MANIFEST = "wiggleroom.json"  # It marks a result folder, and is as private as the result's data.


class Audience(NamedTuple):
    """Who may read something, besides its owner."""

    everyone: bool = True
    group: int | None = None  # if not everyone: the one group that may

    def admit(self, path: Path) -> None:
        """Take from a file or a folder the permissions of all others. It never gains any."""
        if self.everyone:
            return
        with suppress(OSError):  # It is gone, or is another user's, or its file system keeps no permissions.
            status = path.stat()
            closed = stat.S_IRWXO if status.st_gid == self.group else stat.S_IRWXO | stat.S_IRWXG
            if status.st_mode & closed:
                path.chmod(stat.S_IMODE(status.st_mode) & ~closed)


def audience_of(sources: Iterable[Path]) -> Audience:
    """Those who can reach and read all of these, with all that lies in folders. One that is gone does not count."""
    groups = set()
    for source in sources:
        for path, needed in _steps(source.resolve()):
            with suppress(OSError):
                status = path.stat()
                if status.st_mode & needed != needed:
                    groups.add(status.st_gid if status.st_mode >> 3 & needed == needed else None)
            if None in groups or len(groups) > 1:
                return Audience(everyone=False)
    return Audience(everyone=not groups, group=next(iter(groups), None))


def _steps(source: Path) -> Iterator[tuple[Path, int]]:
    """Each place on the way to the data, and what a reader must be allowed there. Hidden files are no data."""
    if not os.path.lexists(source):
        return
    yield from ((parent, _ENTER) for parent in source.parents)
    yield source, _READ
    for folder, folders, files in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield Path(folder), _READ | _ENTER
        yield from ((Path(folder, name), _READ) for name in files if not name.startswith("."))


@contextmanager
def replacing(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block completes.

    It is no more open than the `sources` of its content, or than a result in the same folder.
    """
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        scratch.touch()
        audience_of([path.with_name(MANIFEST), *sources]).admit(scratch)
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(folder: Path, what: str) -> None:
    """Refuse a folder that can be neither written nor made. Nothing is left behind."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    trial = nearest / f".{uuid.uuid4().hex}.part"  # On Windows, tempfile answers a denial by trying name after name.
    try:
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {what} at {folder}: {error.strerror}. Choose another --out.") from error


def write_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)


def import_object(spec: str) -> Any:
    """What `file.py:name` or `package.module:name` refers to. This runs the user's code."""
    where, _, name = spec.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{spec!r} is not of the form file.py:name or package.module:name.")
    is_file = where.endswith(".py")
    if is_file and not Path(where).is_file():
        raise InputError(f"The file {where} does not exist.")
    # As when Python runs a script, the code may import what lies beside it.
    folder = str(Path(where).resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = _run_file(Path(where)) if is_file else importlib.import_module(where)
    except Exception as error:
        raise InputError(f"Importing {where} failed: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InputError(f"{where} defines no {name!r}.")
    return getattr(module, name)


def _run_file(path: Path) -> Any:
    spec: Any = importlib.util.spec_from_file_location(f"_wiggleroom_user_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
