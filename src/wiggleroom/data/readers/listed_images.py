"""Image files that a table lists with their labels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import pandas as pd

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers.walking import portable_name, walk
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import find_column, find_label_column
from wiggleroom.data.tables.table import Table


def read(root: Path, table: Table, reading: Reading) -> Raw:
    """The table's rows are the samples. It may name files by path, by name, or by name without the suffix."""
    reading.refuse_split(f"{root} with --labels")
    frame = table.frame
    images = walk(root).images
    id_of = _ids_by_alias(images, root)
    file_column = _file_column(frame, id_of, reading)
    other_columns = [column for column in frame.columns if column != file_column]
    label_column = other_columns[0] if len(other_columns) == 1 else find_label_column(table, reading)

    files = frame[file_column]
    ids = [id_of.get(name, name) for name in _as_paths(files)]
    if not images.keys() & ids:
        example = next(iter(images), "(none)")
        raise InputError(f"No column of the --labels table names an image in {root}, such as {example}.")
    if len(set(ids)) < len(ids):
        repeated = files[files.duplicated()]
        raise InputError(f"The --labels table names some images more than once: {listing(repeated, 5)}.")
    _report_unlisted(sorted(images.keys() - ids), reading)

    shown = None
    if reading.show_column is not None:
        show_column = find_column(frame, reading.show_column, "--show-column")
        shown = [as_text(cell) for cell in frame[show_column]]
    return Raw(Photos([images.get(name) for name in ids]), frame[label_column], ids=ids, shown=shown)


def _ids_by_alias(images: Mapping[str, Path], root: Path) -> dict[str, str]:
    """Every way to name an image that fits no other."""
    root_name = root.resolve().name
    id_of = {}
    ambiguous = set()
    for name, path in images.items():
        relative = PurePosixPath(name)
        for alias in {f"{root_name}/{name}", relative.name, relative.stem, str(path.absolute())}:
            if alias in id_of:
                ambiguous.add(alias)
            id_of[alias] = name
    for alias in ambiguous:
        del id_of[alias]
    return id_of | {name: name for name in images}


def _file_column(frame: pd.DataFrame, id_of: Mapping[str, str], reading: Reading) -> str:
    """The one that --id-column names, else the one that names the most images."""
    if reading.id_column is not None:
        return find_column(frame, reading.id_column, "--id-column")

    def images_named(column: str) -> int:
        return len({id_of[name] for name in _as_paths(frame[column]) if name in id_of})

    return max(frame.columns, key=images_named)


def _as_paths(column: pd.Series) -> list[str]:
    return [portable_name(as_text(cell)).replace("\\", "/").removeprefix("./") for cell in column]


def _report_unlisted(unlisted: list[str], reading: Reading) -> None:
    if not unlisted:
        return
    images = f"{counted(len(unlisted), 'image')} that the --labels table does not list: {listing(unlisted, 3)}."
    if reading.options.strict:
        raise InputError(f"--strict refuses to skip {images}")
    reading.notes.append(f"Left out {images}")
