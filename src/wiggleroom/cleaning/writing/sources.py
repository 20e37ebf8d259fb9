"""Chooses how a source is written, and under which names."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.progress import Progress
from wiggleroom.cleaning.edit import Edit
from wiggleroom.cleaning.in_memory import cleaned_data
from wiggleroom.cleaning.layout import ArrayFile, IdxPair, Layout, Tables, layout_of
from wiggleroom.cleaning.original import Original
from wiggleroom.cleaning.writing import arrays
from wiggleroom.cleaning.writing.destination import publish, refuse_existing, scratch_beside
from wiggleroom.cleaning.writing.folders import copy_folder
from wiggleroom.cleaning.writing.photos import photo_places
from wiggleroom.cleaning.writing.sample_files import renew_saved_state, rewrite
from wiggleroom.data.readers.layouts import ClassFolders, ListedImages
from wiggleroom.data.readers.shards import is_columnar
from wiggleroom.data.tables.formats import format_suffix, is_table_file

_OTHER_SUFFIXES = (".npy", ".npz", ".mat", ".zip", ".tar", ".tgz", ".xls", ".pkl", ".pt", ".h5", ".hdf5")
_PACKED = (".gz", ".bz2")


@dataclass
class Written:
    paths: list[Path]
    notes: list[str] = field(default_factory=list)


def write_cleaned(original: Original, edit: Edit, destination: Path, progress: Progress) -> Written:
    if not edit.kept.any():
        raise InputError("Every sample would be dropped, so there is nothing to write. Ask for less.")
    layout = layout_of(original)
    written = Written([destination])
    with scratch_beside(destination) as scratch:
        finished = scratch / destination.name
        if layout is None or original.path is None:
            _write_in_another_format(original, edit, finished, written)
        elif original.path.is_file() and not isinstance(layout, IdxPair) and _names_a_file(destination, original.path):
            _write_file(original, original.path, layout, edit, finished, written)
        else:
            _write_folder(original, original.path, layout, edit, finished, written, progress)
        publish({scratch / path.name: path for path in reversed(written.paths)})
    statuses = original.data.table["status"]
    if (skipped := int((statuses == "skipped").sum())) and layout is not None:
        written.notes.append(f"Kept {counted(skipped, 'row')} that the audit skipped.")
    if excluded := int((statuses == "excluded").sum()):
        written.notes.append(f"Dropped {counted(excluded, 'row')} that the audit excluded, too.")
    return written


def _has_data_suffix(path: Path) -> bool:
    return is_table_file(path) or format_suffix(path) in _OTHER_SUFFIXES or path.suffix.lower() in _PACKED


def _names_a_file(destination: Path, source: Path) -> bool:
    """For a source that is one file, any other name is that of a folder to put it in."""
    return _has_data_suffix(destination) or format_suffix(destination) == format_suffix(source)


def _write_file(original: Original, source: Path, layout: Layout, edit: Edit, finished: Path, written: Written) -> None:
    is_binary = isinstance(layout, ArrayFile) or is_columnar(source) or source.suffix.lower().startswith(".xls")
    if format_suffix(finished) != format_suffix(source) or (is_binary and finished.suffix.lower() in _PACKED):
        raise _misnamed(written.paths[0], f"like {source.name}", _stem(finished) + format_suffix(source))
    targets = {source: finished}
    if (labels := original.labels_path) not in (None, source) and labels is not None:
        name = f"{_stem(finished)}-labels{labels.name.removeprefix(_stem(labels))}"
        targets[labels] = finished.with_name(name)
        written.paths.append(written.paths[0].with_name(name))
        refuse_existing(written.paths[1])
    rewrite(original, layout, edit, targets.__getitem__, written.notes)


def _stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() in _PACKED else path.stem


def _misnamed(destination: Path, form: str, better: str) -> InputError:
    return InputError(
        f"The name {destination} says another format, and the cleaned data is written {form}. "
        f"Use --write {destination.with_name(better)}"
    )


def _write_folder(
    original: Original, source: Path, layout: Layout, edit: Edit, finished: Path, written: Written, progress: Progress
) -> None:
    if _has_data_suffix(finished):
        raise _misnamed(written.paths[0], "as a folder", _stem(finished))
    places: dict[Path, Path | None] = {}

    def target_of(path: Path) -> Path:
        places[path] = None
        if source.is_dir() and path.is_relative_to(source):
            target = finished / path.relative_to(source)
        else:
            is_taken = (finished / path.name).exists() or (source / path.name).exists()
            target = finished / (f"cleaned-{path.name}" if is_taken else path.name)
            written.notes.append(f"The cleaned {path.name} is {written.paths[0] / target.name}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    if isinstance(layout, ClassFolders | ListedImages):
        places |= photo_places(original, source, layout, edit, target_of, written.notes)
    else:
        rewrite(original, layout, edit, target_of, written.notes)
    if isinstance(layout, IdxPair):  # An unpacked file and its gzip hold the same, so neither may stay as it was.
        for path in (layout.images, layout.labels):
            twin = path.with_name(f"{path.name}.gz")
            if source.is_dir() and twin.is_file():
                arrays.write_packed(finished / path.relative_to(source), target_of(twin))
    if isinstance(layout, Tables) and source.is_dir():
        renew_saved_state(layout.files[0].parent, edit, target_of, places)
        if (source / "README.md").is_file():
            written.notes.append("README.md is unchanged. Correct any counts of rows in it.")
    if source.is_dir():
        copy_folder(source, finished, places, progress)


def _write_in_another_format(original: Original, edit: Edit, finished: Path, written: Written) -> None:
    x, y, _ = cleaned_data(original, edit)
    suffix = ".parquet" if isinstance(x, pd.DataFrame) else ".npz"
    if finished.suffix.lower() != suffix:
        if _has_data_suffix(finished):
            raise _misnamed(written.paths[0], f"as {suffix}, for want of its own form", _stem(finished) + suffix)
        finished = finished.with_name(finished.name + suffix)
        written.paths[0] = written.paths[0].with_name(finished.name)
    source = original.data.source
    what = "Data from memory has no format" if source is None else f"{source.title} cannot be written in its own format"
    if isinstance(x, pd.DataFrame):
        arrays.write_frame(x, y if original.frame is not None and original.label_column is None else None, finished)
        written.notes.append(f"{what}, so this is a Parquet file.")
        return
    arrays.write_samples(x, y, finished)
    scale = original.data.features.scale
    advice = "" if scale in (1, 255, 65535) else f" Read it with --scale {scale:g}."
    written.notes.append(f"{what}, so this is a .npz file with the keys x and y.{advice}")
