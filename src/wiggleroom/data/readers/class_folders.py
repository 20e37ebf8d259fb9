"""Image files in a folder for each class, maybe under a folder for each split."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers.walking import portable_name, subfolders, walk
from wiggleroom.data.reading import Reading

_SPLITS = ("train", "test", "val", "valid", "validation")


def read(root: Path, reading: Reading) -> Raw:
    top = _folder_of_split(root, reading)
    prefix = "" if top == root else f"{portable_name(top.name)}/"
    contents = walk(top, prefix)
    others = contents.other_files
    if not contents.images:
        advice = f" It holds {listing(others, 4)}: give one of those files instead." if others else ""
        raise InputError(f"{root} holds no images, IDX files, CIFAR batches or Parquet files.{advice}")
    labels = [_first_folder(name.removeprefix(prefix)) for name in contents.images]
    if not any(labels):
        raise InputError(f"{root} has no class folders. Give a table of file names and labels with --labels FILE.")

    if others:
        reading.notes.append(f"Ignored {counted(len(others), 'file')} of other kinds: {listing(others, 3)}.")
    classes = set(labels)
    empty = [folder.name for folder in subfolders(top) if portable_name(folder.name) not in classes]
    if empty:
        reading.notes.append(f"These folders hold no images: {listing(empty)}.")
    skipped = {row: "not in a class folder" for row, label in enumerate(labels) if not label}
    return Raw(Photos(list(contents.images.values())), labels, ids=list(contents.images), skipped=skipped)


def _folder_of_split(root: Path, reading: Reading) -> Path:
    """The folder that holds the class folders: that of the chosen split, or else `root`."""
    folders = {folder.name.lower(): folder for folder in subfolders(root)}
    # A class may be called "train" too, but then it holds images and no folders.
    splits = [name for name in _SPLITS if name in folders and subfolders(folders[name])]
    if splits:
        return folders[reading.choose_split(splits, root)]
    reading.refuse_split(root)
    if {"train", "test"} <= set(folders) <= set(_SPLITS):
        raise InputError(f"The train and test folders of {root} hold no class folders. Give the labels with --labels.")
    return root


def _first_folder(path: str) -> str:
    """Empty for a file that is in no folder."""
    folder, slash, _ = path.partition("/")
    return folder if slash else ""
