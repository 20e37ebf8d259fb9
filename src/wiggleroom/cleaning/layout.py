"""Which files of a source hold its samples, by the readers' own rules."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from wiggleroom.cleaning.original import Original
from wiggleroom.data.readers import idx, saved_datasets
from wiggleroom.data.readers.layouts import ClassFolders, ListedImages, Shards, find_layout
from wiggleroom.data.readers.walking import walk


@dataclass(frozen=True)
class Tables:
    files: list[Path]


@dataclass(frozen=True)
class ArrayFile:
    path: Path


@dataclass(frozen=True)
class IdxPair:
    images: Path
    labels: Path


Layout: TypeAlias = Tables | ArrayFile | IdxPair | ClassFolders | ListedImages


def layout_of(original: Original) -> Layout | None:
    """None for a source that cannot be written in its own form."""
    path = original.path
    reading = original.reading
    if path is None or original.raw is None:
        return None
    if path.is_file() and path.suffix.lower() in (".npy", ".npz"):
        return ArrayFile(path)
    if isinstance(original.raw.samples, np.ndarray):
        images = idx.images_in(path, reading) if path.is_dir() else path
        return IdxPair(images, idx.labels_beside(images)) if images and idx.is_images_file(images) else None
    if path.is_file():
        return Tables([path])
    saved = saved_datasets.arrow_files(path, reading)
    layout = find_layout(path, walk(path), reading) if saved is None else Shards(saved)
    return Tables(layout.files) if isinstance(layout, Shards) else layout
