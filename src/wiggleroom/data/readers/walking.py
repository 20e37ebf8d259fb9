"""Finds the image files below a folder, in the same order and by the same ids on every system."""

from __future__ import annotations

import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from wiggleroom.data.images.opening import SUFFIXES

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir")


@dataclass(frozen=True)
class FolderContents:
    images: dict[str, Path] = field(default_factory=dict)  # by id, in order
    other_files: dict[str, Path] = field(default_factory=dict)
    all_folders: list[str] = field(default_factory=list)  # each with a slash at its end

    def under(self, prefix: str) -> FolderContents:
        return FolderContents(
            {name: path for name, path in self.images.items() if name.startswith(prefix)},
            {name: path for name, path in self.other_files.items() if name.startswith(prefix)},
            [name for name in self.all_folders if name.startswith(prefix)],
        )

    def folders(self, prefix: str = "") -> list[str]:
        """The folders just under `prefix` that hold images, at any depth."""
        names = (first_folder(name.removeprefix(prefix)) for name in self.images if name.startswith(prefix))
        return [name for name in dict.fromkeys(names) if name]


def walk(folder: Path) -> FolderContents:
    """An id is the path from `folder`, with forward slashes."""
    contents = FolderContents()
    _collect(folder, "", contents, ancestors=())
    return contents


def first_folder(path: str) -> str:
    """Empty for a file that is in no folder."""
    folder, slash, _ = path.partition("/")
    return folder if slash else ""


def portable_name(name: str) -> str:
    """A file name as the same valid text on every system."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def is_result_folder(folder: Path) -> bool:
    """One of ours, which may lie among the data but is none of it."""
    return (folder / "wiggleroom.json").exists()


def _collect(folder: Path, prefix: str, contents: FolderContents, ancestors: tuple[Path, ...]) -> None:
    resolved = folder.resolve()
    if resolved in ancestors or is_result_folder(folder):  # Links can form a loop.
        return
    contents.all_folders.append(prefix)
    for entry in _visible_entries(folder):
        name = prefix + portable_name(entry.name)
        suffix = "." + name.rpartition(".")[2].lower()
        if entry.is_dir():
            _collect(Path(entry), f"{name}/", contents, (*ancestors, resolved))
        elif suffix not in SUFFIXES:
            contents.other_files[name] = Path(entry)
        elif name in contents.images and contents.images[name].parent == folder:  # Two Unicode forms of one name.
            contents.images[prefix + entry.name + "~"] = Path(entry)
        else:
            contents.images[name] = Path(entry)


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    return [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
