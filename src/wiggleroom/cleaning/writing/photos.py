"""Which photos of a folder are left out or moved, and the table that lists them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from wiggleroom._core.errors import counted
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.original import Original
from wiggleroom.cleaning.writing.folders import class_moves
from wiggleroom.cleaning.writing.tables import write_tables
from wiggleroom.data.readers.given_labels import label_table
from wiggleroom.data.readers.image_names import ImageNames
from wiggleroom.data.readers.layouts import ClassFolders, ListedImages
from wiggleroom.data.readers.listed_images import listed_rows
from wiggleroom.data.readers.walking import FolderContents, walk
from wiggleroom.data.split_names import split_word
from wiggleroom.data.tables.formats import is_table_file, read_table


def photo_places(
    original: Original,
    root: Path,
    layout: ClassFolders | ListedImages,
    edit: Edit,
    target_of: Callable[[Path], Path],
    notes: list[str],
) -> dict[Path, Path | None]:
    contents = walk(root)
    ids = original.data.table["id"].to_numpy(object)
    dropped = set(ids[~edit.kept]) & contents.images.keys()
    if isinstance(layout, ClassFolders):
        moves = class_moves(root, layout.prefix.count("/"), [contents.images[name] for name in ids], edit)
        if renamed := sum(photo.name != place.name for photo, place in moves.items()):
            notes.append(f"Added a number to the name of {counted(renamed, 'photo')} that met a namesake.")
        if any(path.stem.lower() == "metadata" and is_table_file(path) for path in contents.other_files.values()):
            notes.append("The folders are the classes, so the metadata is unchanged and names the photos as they were.")
        return dict.fromkeys(contents.images[name] for name in dropped) | moves
    frame = label_table(layout.table, original.reading).frame
    in_table = edit.within(listed_rows(root, contents, layout, frame, original.reading), len(frame))
    write_tables({layout.table: target_of(layout.table)}, original.label_column, in_table, original.reading, notes)
    if not layout.prefix:
        dropped -= _named_by_other_splits(root, contents, layout, original)
    return dict.fromkeys(contents.images[name] for name in dropped)


def _named_by_other_splits(root: Path, contents: FolderContents, layout: ListedImages, original: Original) -> set[str]:
    """Where the splits share a folder of images, one that is dropped here may be a sample there."""
    if not split_word(layout.table.stem.lower()):
        return set()
    names = ImageNames(contents.images, root)
    named: set[str] = set()
    for path in contents.other_files.values():
        if path.parent == root and path != layout.table and is_table_file(path) and split_word(path.stem.lower()):
            frame = read_table(path, original.reading).with_text_names().frame
            named.update(names.ids_in(frame[names.best_column(frame)]))
    return named
