"""Where cleaned data may go, and how it gets there whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom.cleaning.writing.folders import linked_folders
from wiggleroom.options.shared import PathLike
from wiggleroom.results.data_sets import DATA, HELD_OUT, Description, moved_along
from wiggleroom.results.result import Result


def checked_destination(given: PathLike, result: Result) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InputError(f"--write takes the path of a new file or folder, not {given!r}.")
    destination = Path(given).expanduser()
    resolved = Path(os.path.realpath(destination))
    around = [path for path in (resolved, *resolved.parents) if path.exists()]
    for source in _sources(result):
        for place in (source, *linked_folders(source)):
            if any(path.samefile(place) for path in around):
                relation = "is" if resolved == source.resolve() else "lies inside"
                raise InputError(
                    f"--write {given} {relation} the source {source}, which is never touched. Choose another."
                )
    refuse_existing(destination)
    refuse_existing(resolved)
    if not around[0].is_dir() or not os.access(around[0], os.W_OK):
        raise InputError(f"--write {given}: {around[0]} is not a folder that can be written to. Choose another place.")
    return destination


def _sources(result: Result) -> list[Path]:
    paths = []
    for name in (DATA, HELD_OUT):
        source = Description.in_entry(result.entries[name]).source if name in result.entries else None
        if source is not None:
            paths += [source.path, source.options.get("labels")]
    moved = result.sets.moved
    if isinstance(moved, str | os.PathLike):
        before = paths[0] if paths else None
        paths += [os.fspath(moved), *(moved_along(path, before, moved) for path in paths if path and before)]
    return [place for path in paths if path and (place := Path(path).expanduser()).exists()]


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise _exists(path)


def _exists(path: Path) -> InputError:
    return InputError(f"{path} already exists, and will not be replaced. Give --write a new name, or remove it.")


@contextmanager
def scratch_beside(destination: Path) -> Iterator[Path]:
    """A hidden folder on the same file system, which is gone afterwards."""
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".part", ".wiggleroom-", destination.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(f"Writing {destination} failed, and nothing of it is left: {error}") from error


def publish(moves: Mapping[Path, Path]) -> None:
    """Give finished files or folders their names: all of them or none, and never in place of anything."""
    done = []
    try:
        for finished, place in moves.items():
            _move(finished, place)
            done.append(finished)
    except BaseException:
        for finished in done:
            moves[finished].replace(finished)
        raise


def _move(finished: Path, place: Path) -> None:
    """POSIX would rename over what is there, so the name is claimed first."""
    is_folder = finished.is_dir()
    try:
        if os.name == "nt":
            finished.rename(place)
            return
        if is_folder:
            place.mkdir()
        else:
            place.touch(exist_ok=False)
    except FileExistsError as error:
        raise _exists(place) from error
    try:
        finished.replace(place)
    except BaseException:
        with suppress(OSError):
            place.rmdir() if is_folder else place.unlink()
        raise
