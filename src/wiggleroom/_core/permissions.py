"""What is made from private data stays private: those who cannot read a source cannot read what we write of it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_READ, _ENTER = stat.S_IROTH, stat.S_IXOTH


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
