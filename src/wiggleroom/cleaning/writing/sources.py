"""Chooses how a source is written, and under which names."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.progress import Progress
from wiggleroom.cleaning.edit import Edit, cannot_hold, relabelled_array
from wiggleroom.cleaning.in_memory import cleaned_data
from wiggleroom.cleaning.layout import ArrayFile, IdxPair, Layout, Tables, layout_of
from wiggleroom.cleaning.original import Original
from wiggleroom.cleaning.writing import arrays
from wiggleroom.cleaning.writing.destination import publish, refuse_existing, scratch_beside
from wiggleroom.cleaning.writing.folders import class_moves, copy_folder
from wiggleroom.cleaning.writing.tables import write_tables
from wiggleroom.data.labels import label_texts, renames
from wiggleroom.data.readers.arrays import read_npy
from wiggleroom.data.readers.given_labels import label_table
from wiggleroom.data.readers.idx import read_array as read_idx
from wiggleroom.data.readers.image_names import ImageNames
from wiggleroom.data.readers.layouts import ClassFolders, ListedImages
from wiggleroom.data.readers.listed_images import listed_rows
from wiggleroom.data.readers.shards import is_columnar
from wiggleroom.data.readers.walking import FolderContents, walk
from wiggleroom.data.split_names import split_word
from wiggleroom.data.tables.columns import LABEL_NAMES
from wiggleroom.data.tables.formats import format_suffix, is_table_file, read_table

_OTHER_SUFFIXES = (".npy", ".npz", ".mat", ".zip", ".tar", ".tgz", ".xls", ".pkl", ".pt", ".h5", ".hdf5")
_PACKED = (".gz", ".bz2")


@dataclass
class Written:
    paths: list[Path]
    notes: list[str] = field(default_factory=list)


def write_cleaned(original: Original, edit: Edit, destination: Path, progress: Progress) -> Written:
    _check_edit(original, edit)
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


def _check_edit(original: Original, edit: Edit) -> None:
    if not edit.kept.any():
        raise InputError("Every sample would be dropped, so there is nothing to write. Ask for less.")
    for label, renamed in renames(original.reading.options, set(edit.relabels.values()) - set(edit.labels)).items():
        raise cannot_hold(label, f"--rename-labels reads that as {renamed!r}")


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
    _rewrite(original, layout, edit, targets.__getitem__, written.notes)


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
        places |= _photo_places(original, source, layout, edit, target_of, written.notes)
    else:
        _rewrite(original, layout, edit, target_of, written.notes)
    if isinstance(layout, IdxPair):  # An unpacked file and its gzip hold the same, so neither may stay as it was.
        for path in (layout.images, layout.labels):
            twin = path.with_name(f"{path.name}.gz")
            if source.is_dir() and twin.is_file():
                arrays.write_packed(finished / path.relative_to(source), target_of(twin))
    if isinstance(layout, Tables) and source.is_dir():
        _renew_saved_state(layout.files[0].parent, edit, target_of, places)
        if (source / "README.md").is_file():
            written.notes.append("README.md is unchanged. Correct any counts of rows in it.")
    if source.is_dir():
        copy_folder(source, finished, places, progress)


def _renew_saved_state(
    folder: Path, edit: Edit, target_of: Callable[[Path], Path], places: dict[Path, Path | None]
) -> None:
    """`datasets` would take what it has cached under the old fingerprint for results on the cleaned data."""
    if not (folder / "state.json").is_file() or not (folder / "dataset_info.json").is_file():
        return
    state = json.loads((folder / "state.json").read_bytes())
    change = repr((state.get("_fingerprint"), sorted(edit.relabels.items()))).encode() + edit.kept.tobytes()
    state["_fingerprint"] = hashlib.sha256(change).hexdigest()[:16]
    target_of(folder / "state.json").write_text(json.dumps(state, indent=2), "utf-8")
    places.update(dict.fromkeys(folder.glob("cache-*.arrow")))


def _rewrite(
    original: Original, layout: Layout, edit: Edit, target_of: Callable[[Path], Path], notes: list[str]
) -> None:
    """The files that hold the samples, and the --labels file."""
    reading = original.reading
    labels = original.labels_path
    own_edit = edit if labels is None else Edit(edit.kept, edit.labels, {})
    if isinstance(layout, Tables):
        targets = {path: target_of(path) for path in layout.files}
        column = original.label_column if labels is None else _repeated_labels(original, layout, edit)
        write_tables(targets, column, own_edit if column is None else edit, reading, notes)
    elif isinstance(layout, IdxPair):
        arrays.write_idx(read_idx(layout.images)[edit.kept], target_of(layout.images))
        arrays.write_idx(relabelled_array(read_idx(layout.labels), own_edit), target_of(layout.labels))
    elif isinstance(layout, ArrayFile):
        arrays.write_array_file(layout.path, target_of(layout.path), own_edit, reading, notes)
    if labels is None or (isinstance(layout, Tables) and labels in layout.files):
        return
    if labels.suffix.lower() == ".npy":
        arrays.write_npy(relabelled_array(read_npy(labels), edit), target_of(labels))
    else:
        write_tables({labels: target_of(labels)}, original.label_column, edit, reading, notes)
    if edit.relabels:
        notes.append("The new labels are in the file of labels: give it as --labels.")


def _repeated_labels(original: Original, layout: Tables, edit: Edit) -> str | None:
    """A column that repeats the --labels file must go on doing so, or it would be read as a feature."""
    if original.labels_path in layout.files:
        return original.label_column
    frame = pd.concat([read_table(path, original.reading).with_text_names().frame for path in layout.files])
    for name in frame.columns:
        if name.lower() in LABEL_NAMES and np.array_equal(
            label_texts(frame[name], None, original.reading), edit.labels
        ):
            return name
    return None


def _photo_places(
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
