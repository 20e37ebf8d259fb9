"""Rewrites the tables or arrays that hold a source's samples and labels."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from wiggleroom.cleaning.edit import Edit, relabelled_array
from wiggleroom.cleaning.layout import ArrayFile, IdxPair, Layout, Tables
from wiggleroom.cleaning.original import Original
from wiggleroom.cleaning.writing import arrays
from wiggleroom.cleaning.writing.tables import write_tables
from wiggleroom.data.labels import label_texts
from wiggleroom.data.readers.arrays import read_npy
from wiggleroom.data.readers.idx import read_array as read_idx
from wiggleroom.data.tables.columns import LABEL_NAMES
from wiggleroom.data.tables.formats import read_table


def renew_saved_state(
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


def rewrite(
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
