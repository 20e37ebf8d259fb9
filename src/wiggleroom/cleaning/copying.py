"""Copies a folder, with some of its files left out or moved, and no more open than it was."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from wiggleroom._core.progress import Progress
from wiggleroom.data.sources.image_folders import is_result_folder


def linked_folders(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    ancestors = (*ancestors, folder.resolve())
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.is_dir() and path.resolve() not in ancestors and not is_result_folder(path):
            if path.is_symlink():
                yield path
            yield from linked_folders(path, ancestors)


def copy_folder(
    root: Path, target: Path, places: Mapping[Path, Path | None], rewritten: Collection[Path], progress: Progress
) -> None:
    """`places` says where in the root some files go instead, or None. A folder that loses all it held is left out."""
    real_root = root.resolve()
    moved = {real_root / path.relative_to(root): place for path, place in places.items()}
    changing = {*places, *filter(None, places.values()), *rewritten}
    touched = {folder for path in changing for folder in path.parents}

    def counterpart(path: Path) -> Path | None:
        """Where in the root a link leads; None if it leads out, or to what is left out."""
        real = Path(os.path.realpath(path))
        return moved.get(real, root / real.relative_to(real_root)) if real.is_relative_to(real_root) else None

    def below(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
        """A link to a folder is opened only if the cleaning changes what it shows."""
        for path in sorted(folder.iterdir()):
            if not path.is_dir() or path.resolve() in ancestors:
                yield path
            elif not is_result_folder(path):
                if (path.is_symlink() and not {path, counterpart(path)} & touched) or not any(path.iterdir()):
                    yield path
                else:
                    yield from below(path, (*ancestors, path.resolve()))

    paths = list(below(root, (real_root,)))
    folders = {target: root}
    with progress.bar("Copying files", len(paths)) as advance:
        for path in paths:
            advance(1)
            if (place := places.get(path, path)) is None:
                continue
            copy = target / place.relative_to(root)
            if path in rewritten and not copy.exists():
                continue
            if copy.parent not in folders:
                copy.parent.mkdir(parents=True, exist_ok=True)
                for made, new, old in zip(copy.parents, place.parents, path.parents, strict=False):
                    if made.is_relative_to(target):
                        folders.setdefault(made, new if new.is_dir() else old)
            if path in rewritten:
                continue
            real = Path(os.path.realpath(path))
            is_link = path.is_symlink() or real != real_root / path.relative_to(root)
            if not path.exists():
                copy.symlink_to(path.readlink())
            elif is_link and (inside := counterpart(path)):
                copy.symlink_to(os.path.relpath(inside, place.parent), path.is_dir())
            elif is_link and not real.is_relative_to(real_root):
                copy.symlink_to(real, path.is_dir())
            elif path.is_dir():
                copy.mkdir()
                folders[copy] = path
            elif path.is_file():  # Pipes are no data.
                copy.touch(exist_ok=False)
                shutil.copy2(path, copy)
                no_more_open(copy, path, place)
    for made, like in folders.items():
        give_access(made, like, like)


def give_access(made: Path, like: Path, place: Path) -> None:
    """To those who have it to `like`. `place` is where `made` will be."""
    if made.is_dir() == like.is_dir():
        shutil.copystat(like, made)  # With any access list.
        os.utime(made)
    mode = stat.S_IMODE(like.stat().st_mode)
    if made.is_dir():
        made.chmod(mode | stat.S_IRWXU | ((mode & 0o044) >> 2 if like.is_file() else 0))
    elif like.is_dir():
        made.chmod(mode & 0o666)
    no_more_open(made, like, place)


def no_more_open(made: Path, like: Path, place: Path) -> None:
    """A source is also closed by the folders around it, and its rights are those of its own group."""
    closed = 0
    if like != place or like.is_symlink():
        for folder in set(like.resolve().parents) - set(Path(os.path.realpath(place.parent), place.name).parents):
            mode = folder.stat().st_mode
            closed |= (0 if mode & stat.S_IXGRP else stat.S_IRWXG) | (0 if mode & stat.S_IXOTH else stat.S_IRWXO)
    status, group = made.stat(), like.stat().st_gid
    if status.st_gid != group:
        try:
            shutil.chown(made, group=group)
        except OSError:
            closed |= stat.S_IRWXG & ~(status.st_mode << 3)
    if status.st_mode & closed:
        made.chmod(stat.S_IMODE(status.st_mode) & ~closed)
