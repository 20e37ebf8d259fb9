"""Whether a held-out set is the data itself, or only a copy of it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from wiggleroom.data.images.arrays import ArrayImages
from wiggleroom.data.inputs import Photos
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.split_names import kind_of

_BLOCK_VALUES = 1 << 20


def are_same_rows(data: LabelledData, data_place: str | None, held_out: LabelledData, place: str | None) -> bool:
    """A place is the name of a data set or a resolved path, or None for memory."""
    if data_place is None and place is None:
        split = data.transform.split
        return split is not None and split == held_out.transform.split and have_same_content(data, held_out)
    if data_place is None or place is None:
        return False
    if data_place == place:
        splits = {data.transform.split, held_out.transform.split} - {None}
        related = len(splits) <= 1
    else:
        related = _is_part_of(data_place, place, held_out) or _is_part_of(place, data_place, data)
    files, held_files = _image_files(data), _image_files(held_out)
    if files and held_files:
        return files <= held_files or held_files <= files
    return related and have_same_content(data, held_out)


def have_same_content(data: LabelledData, held_out: LabelledData) -> bool:
    """Whether the two have as many rows, and the same features in all that both use."""
    if len(data.table) != len(held_out.table) or data.features.shape != held_out.features.shape:
        return False
    rows, here, there = np.intersect1d(data.rows, held_out.rows, return_indices=True)
    if data.embedded is not None and held_out.embedded is not None:
        return len(rows) > 0 and np.array_equal(data.embedded.digests[here], held_out.embedded.digests[there])
    step = max(_BLOCK_VALUES // data.features.count, 1)
    blocks = (slice(start, start + step) for start in range(0, len(rows), step))
    return len(rows) > 0 and all(
        np.allclose(data.features.take(here[block]), held_out.features.take(there[block]), rtol=1e-6, atol=0)
        for block in blocks
    )


def _is_part_of(inner: str, outer: str, read_from_outer: LabelledData) -> bool:
    """Whether `inner` lies in the folder `outer`, and is not named for another split than the one read there."""
    if not Path(inner).is_relative_to(outer):
        return False
    named = {kind_of(part) for part in Path(inner).relative_to(outer).parts} - {None}
    split = read_from_outer.transform.split
    return not named or split is None or kind_of(split) in named


def _image_files(data: LabelledData) -> set[Path]:
    if not isinstance(data.inputs, Photos) or isinstance(data.inputs.sources, ArrayImages):
        return set()
    files = [source for source in data.inputs.sources if isinstance(source, Path)]
    resolved = {folder: folder.resolve() for folder in {file.parent for file in files}}
    return {resolved[file.parent] / file.name for file in files}
