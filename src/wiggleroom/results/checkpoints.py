"""The finished blocks of an unfinished audit."""

from __future__ import annotations

import shutil
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import replacing
from wiggleroom._core.records import Record, to_json
from wiggleroom._core.types import Json
from wiggleroom._core.version import VERSION


class _Run(Record):
    version: str
    data: Json
    memory: int


class Checkpoints:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path / "run.json"

    def start(self, data: Json, memory: int, overwrite: bool) -> int | None:
        """Begin a run on the data of this identity. If it is resumed, returns the budget that it began with."""
        earlier = self._earlier()
        if earlier is not None and earlier.version == VERSION:
            if earlier.data == data:
                return earlier.memory
            if not overwrite:
                raise InputError(
                    f"{self.path.parent} holds an unfinished audit of other data. Run that one again to finish it, "
                    "or use --overwrite to discard it."
                )
        self.discard()
        self.path.mkdir(0o700)  # They are of no use to others, and may be of private data.
        with replacing(self._record) as scratch:
            scratch.write_text(to_json(_Run(version=VERSION, data=data, memory=memory)), "utf-8")
        return None

    def discard(self) -> None:
        self._record.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def _earlier(self) -> _Run | None:
        try:
            return _Run.model_validate_json(self._record.read_bytes())
        except (OSError, ValueError):
            return None
