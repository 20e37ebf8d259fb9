"""Copies a folder, with some of its files left out or moved."""

from __future__ import annotations

import shutil
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from wiggleroom._core.progress import Progress
from wiggleroom.cleaning.edit import Edit
from wiggleroom.data.readers.walking import is_result_folder


def entries(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All files and folders below this one, through links, apart from result folders."""
    ancestors = (*ancestors, folder.resolve())
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            yield path
        elif path.resolve() not in ancestors and not is_result_folder(path):
            yield path
            yield from entries(path, ancestors)


def linked_folders(source: Path) -> list[Path]:
    return [path for path in entries(source) if path.is_symlink() and path.is_dir()] if source.is_dir() else []


def copy_folder(root: Path, target: Path, places: Mapping[Path, Path | None], progress: Progress) -> None:
    """`places` says where in the root some files go instead, or None. A folder that loses all it held is left out."""
    paths = list(entries(root))
    target.mkdir(exist_ok=True)
    with progress.bar("Copying files", len(paths)) as advance:
        for path in paths:
            place = places.get(path, path)
            if place is not None:
                _copy(path, target / place.relative_to(root))
            advance(1)


def _copy(path: Path, target: Path) -> None:
    if path.is_dir():
        if not any(path.iterdir()):
            target.mkdir(parents=True, exist_ok=True)
    elif path.is_file() or not path.exists():  # A link to nothing stays one, and pipes are no data.
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(exist_ok=False)
        if path.is_file():
            shutil.copy2(path, target)
        else:
            target.unlink()
            target.symlink_to(path.readlink())


def class_moves(root: Path, depth: int, photos: Sequence[Path], edit: Edit) -> dict[Path, Path]:
    """Where each relabelled photo goes. The class folders lie below `depth` other folders."""
    taken = {_folded(path) for path in entries(root)}
    split = root.joinpath(*photos[0].relative_to(root).parts[:depth])

    folders = edit.new_cells(lambda row: photos[row].relative_to(split).parts[0])
    moves = {}
    for row, folder in sorted(folders.items()):
        place = _free_name(split.joinpath(folder, *photos[row].relative_to(split).parts[1:]), taken)
        taken.add(_folded(place))
        moves[photos[row]] = place
    return moves


def _free_name(path: Path, taken: set[str]) -> Path:
    candidates = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(candidate for candidate in candidates if _folded(candidate) not in taken)


def _folded(path: Path) -> str:
    """The same for names that some file system takes for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()
