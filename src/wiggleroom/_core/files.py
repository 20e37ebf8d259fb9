"""Small file helpers: whole-or-nothing writes, arrays without pickles, and the user's own code."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.permissions import audience_of
from wiggleroom._core.types import Arrays

MANIFEST = "wiggleroom.json"  # It marks a result folder, and is as private as the result's data.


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
