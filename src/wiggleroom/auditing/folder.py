"""The result folder on disk: who may write to it, and how a write is all or nothing.

The folder may hold the user's files too, so it cannot be swapped as a whole. New files are written to
`.staging`. Renaming that to `.commit` is the moment at which the result changes, and its files then move into
place. Readers look in `.commit` first, and the next writer finishes a move that was cut short.
"""

from __future__ import annotations

import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.files import replacing
from wiggleroom._core.types import Json

FORMAT_VERSION = 1
MANIFEST = "wiggleroom.json"
REPORT = "report.html"
_OUR_NAME = re.compile(r"\w[\w.-]*")
Writer = Callable[[Path], object]


def strict(value: Any) -> Any:
    """A value as strict JSON holds it: infinity as "inf", NaN as None, NumPy's types as Python's."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def to_json(value: Any) -> str:
    return json.dumps(strict(value), indent=2, allow_nan=False) + "\n"


def text_writer(text: str, encoding: str = "utf-8") -> Writer:
    return lambda path: path.write_text(text, encoding)


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._staging = self.path / ".staging"
        self._commit = self.path / ".commit"
        self._checkpoints = self.path / ".checkpoints"

    def locate(self, name: str) -> Path:
        return self._commit / name if (self._commit / name).exists() else self.path / name

    def manifest(self) -> Json | None:
        if not self.locate(MANIFEST).is_file():
            return None
        try:
            manifest: Json = json.loads(self.locate(MANIFEST).read_text("utf-8"))
            newer = manifest["format_version"] > FORMAT_VERSION
            sound = newer or all(map(_OUR_NAME.fullmatch, manifest["files"]))
        except (ValueError, KeyError, TypeError):
            sound = False
        if not sound:
            raise InputError(f"{self.path / MANIFEST} is damaged. Audit the data again, into another folder.")
        if newer:
            raise InputError(
                f"{self.path} has format version {manifest['format_version']}: upgrade wiggleroom to use it."
            )
        return manifest

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. One thread may nest this."""
        lock = FileLock(self.path / ".lock", timeout=0, is_singleton=True)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or choose another --out.") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(
                f"Cannot write a result folder at {self.path}: {error.strerror}. Choose another --out."
            ) from error
        try:
            self._finish()
            yield
        finally:
            lock.release()

    def holds(self, identity: str, overwrite: bool) -> bool:
        """Whether this run's result is here. Refuses to go on over another run's unless told to overwrite."""
        manifest = self.manifest()
        if manifest is not None and manifest["identity"] != identity and not overwrite:
            raise InputError(
                f"{self.path} holds the result of other data or settings. Use --overwrite, or another --out."
            )
        return manifest is not None and manifest["identity"] == identity

    def check_free(self, names: list[str]) -> None:
        ours = (self.manifest() or {"files": []})["files"]
        if foreign := [name for name in names if name not in ours and os.path.lexists(self.path / name)]:
            raise InputError(
                f"{self.path} holds {listing(foreign)}, which wiggleroom did not write and will not replace. "
                "Move that away, or choose another --out."
            )

    def start(self, run: Json, memory: int, overwrite: bool) -> tuple[Path, int | None]:
        """The folder for a run's checkpoints and, if it is resumed, the memory budget that it began with."""
        record = self._checkpoints / "run.json"
        if record.is_file():
            earlier = json.loads(record.read_text("utf-8"))
            if earlier["run"] == run:
                return self._checkpoints, int(earlier["memory"])
            if earlier["run"]["identity"] != run["identity"] and not overwrite:
                raise InputError(
                    f"{self.path} holds an unfinished audit of other data or settings. Run that one again to "
                    "finish it, or use --overwrite to discard it."
                )
        self.discard_checkpoints()
        self._checkpoints.mkdir()
        with replacing(record) as scratch:
            scratch.write_text(to_json({"run": run, "memory": memory}), "utf-8")
        return self._checkpoints, None

    def discard_checkpoints(self) -> None:
        (self._checkpoints / "run.json").unlink(missing_ok=True)
        shutil.rmtree(self._checkpoints, ignore_errors=True)

    def write(self, manifest: Json, files: Mapping[str, Writer], keep: list[str]) -> None:
        """Make the folder's result these `files` and those to `keep`. The caller holds the lock."""
        self.check_free(list(files))
        names = sorted({*files, *keep})
        gone = [name for name in (self.manifest() or {"files": []})["files"] if name not in names]
        record = text_writer(to_json(manifest | {"format_version": FORMAT_VERSION, "files": names}))
        self._staging.mkdir()
        try:
            for name, write in {**files, MANIFEST: record, ".gone": text_writer("\n".join(gone))}.items():
                write(self._staging / name)
                with (self._staging / name).open("r+b") as file:
                    os.fsync(file.fileno())
            self._staging.rename(self._commit)
        finally:
            self._finish()

    def _finish(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)
        if not self._commit.is_dir():
            return
        if (gone := self._commit / ".gone").exists():
            for name in filter(_OUR_NAME.fullmatch, gone.read_text("utf-8").split()):
                (self.path / name).unlink(missing_ok=True)
            gone.unlink()
        for path in self._commit.iterdir():
            path.replace(self.path / path.name)
        self._commit.rmdir()
