"""Image files: in a folder for each class, or listed with their labels in a table."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path, PurePosixPath
from typing import Any

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom.data.images.decoding import SUFFIXES
from wiggleroom.data.inputs import Photos
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import find, label_column

_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir")
_SPLITS = ("train", "test", "val", "valid", "validation")


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    visible = (entry for entry in os.scandir(folder) if entry.name[0] != "." and entry.name.lower() not in _CLUTTER)
    return sorted(visible, key=lambda entry: entry.name)


def _text(name: str) -> str:
    """A file name as the same valid text on every system."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _walk(folder: Path, prefix: str, others: list[str], parents: tuple[Path, ...] = ()) -> dict[str, Path]:
    """The images below a folder, in order, by id. Other files are added to `others`."""
    if folder.resolve() in parents or (folder / "wiggleroom.json").exists():  # A loop of links, or our own result.
        return {}
    images: dict[str, Path] = {}
    for entry in _entries(folder):
        name = prefix + _text(entry.name)
        if entry.is_dir():
            images |= _walk(Path(entry), f"{name}/", others, (*parents, folder.resolve()))
        elif "." + name.rpartition(".")[2].lower() in SUFFIXES:
            images[name if name not in images else prefix + entry.name + "~"] = Path(entry)
        else:
            others.append(name)
    return images


def read_classes(root: Path, reading: Reading) -> Raw:
    folders = {entry.name.lower(): Path(entry) for entry in _entries(root) if entry.is_dir()}
    # A class may be called "train" too, but then it holds images and no folders.
    splits = [name for name in _SPLITS if name in folders and any(entry.is_dir() for entry in _entries(folders[name]))]
    top = folders[reading.choose_split(splits, root)] if splits else root
    if not splits:
        reading.refuse_split(root)
        if {"train", "test"} <= set(folders) <= set(_SPLITS):
            raise InputError(
                f"The train and test folders of {root} hold no class folders. Give the labels with --labels."
            )
    prefix = f"{_text(top.name)}/" if splits else ""
    others = list[str]()
    images = _walk(top, prefix, others)
    labels = [name.removeprefix(prefix).rpartition("/")[0].partition("/")[0] for name in images]
    if not images:
        advice = f" It holds {listing(others, 4)}: give one of those files instead." if others else ""
        raise InputError(f"{root} holds no images, IDX files, CIFAR batches or Parquet files.{advice}")
    if not any(labels):
        raise InputError(f"{root} has no class folders. Give a table of file names and labels with --labels FILE.")
    if others:
        reading.notes.append(f"Ignored {counted(len(others), 'file')} of other kinds: {listing(others, 3)}.")
    present = set(labels)
    if empty := [entry.name for entry in _entries(top) if entry.is_dir() and _text(entry.name) not in present]:
        reading.notes.append(f"These folders hold no images: {listing(empty)}.")
    skipped = {row: "not in a class folder" for row, label in enumerate(labels) if not label}
    return Raw(Photos(list(images.values())), labels, ids=list(images), skipped=skipped)


def read_listed(root: Path, table: Any, reading: Reading) -> Raw:
    """The table's rows are the samples. It may name files by path, by name, or by name without the suffix."""
    reading.refuse_split(f"{root} with --labels")
    images = _walk(root, "", [])
    known: dict[str, str | None] = {}
    for name in images:
        for alias in {
            f"{root.resolve().name}/{name}",
            PurePosixPath(name).name,
            PurePosixPath(name).stem,
            str(images[name].absolute()),
        }:
            known[alias] = None if alias in known else name
    known |= {name: name for name in images}

    def spelt(column: str) -> list[str]:
        return [_text(as_text(cell)).replace("\\", "/").removeprefix("./") for cell in table[column]]

    if reading.id_column is not None:
        files = find(table, reading.id_column, "--id-column")
    else:
        files = max(table.columns, key=lambda column: len({known.get(name) for name in spelt(column)} - {None}))
    rest = table.drop(columns=files)
    labels = rest.columns[0] if len(rest.columns) == 1 else label_column(table, reading)
    ids = [known.get(name) or name for name in spelt(files)]
    if not images.keys() & ids:
        raise InputError(
            f"No column of the --labels table names an image in {root}, such as {next(iter(images), '(none)')}."
        )
    if len(set(ids)) < len(ids):
        twice = table[files][table[files].duplicated()]
        raise InputError(f"The --labels table names some images more than once: {listing(twice, 5)}.")
    if unlisted := sorted(images.keys() - ids):
        message = f"{counted(len(unlisted), 'image')} that the --labels table does not list: {listing(unlisted, 3)}."
        if reading.options.strict:
            raise InputError(f"--strict refuses to skip {message}")
        reading.notes.append(f"Left out {message}")
    raw = Raw(Photos([images.get(name) for name in ids]), table[labels], ids=ids)
    if reading.show_column is not None:
        raw.shown = [as_text(cell) for cell in table[find(table, reading.show_column, "--show-column")]]
    return raw
