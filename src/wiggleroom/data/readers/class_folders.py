"""Image files in a folder for each class."""

from __future__ import annotations

from wiggleroom._core.errors import counted, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.phrases import agreeing
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers.walking import FolderContents, first_folder
from wiggleroom.data.reading import Reading


def read(contents: FolderContents, prefix: str, reading: Reading) -> Raw:
    """The classes are the folders just under `prefix`."""
    contents = contents.under(prefix)
    labels = [first_folder(name.removeprefix(prefix)) for name in contents.images]
    others = contents.other_files
    if others:
        reading.notes.append(f"Ignored {counted(len(others), 'file')} of other kinds: {listing(others, 3)}.")
    classes = set(labels)
    folders = dict.fromkeys(first_folder(name.removeprefix(prefix)) for name in contents.all_folders)
    empty = [folder for folder in folders if folder and folder not in classes]
    if empty:
        reading.notes.append(
            f"{agreeing(len(empty), 'This folder holds', 'These folders hold')} no images: {listing(empty)}."
        )
    skipped = {row: "not in a class folder" for row, label in enumerate(labels) if not label}
    return Raw(Photos(list(contents.images.values())), labels, ids=list(contents.images), skipped=skipped)
