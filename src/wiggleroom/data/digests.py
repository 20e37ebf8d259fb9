"""Digests of the samples' inputs alone: not of their labels, their positions or any option."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from wiggleroom._core.types import Array
from wiggleroom.data.inputs import ImageSource, Photos, TableRows, Texts
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import as_text


def input_digests(data: LabelledData, rows: Iterable[int]) -> list[str]:
    """SHA-256 in hexadecimal, for rows that are in use. Arrays count with their values as stored."""
    chosen = [int(row) for row in rows]
    inputs = data.inputs
    if data.embedded is not None:
        return [digest.tobytes().hex() for digest in data.embedded.digests[data.positions(chosen)]]
    if isinstance(inputs, Photos | Texts):
        return [digest_of(inputs, row) for row in chosen]
    if isinstance(inputs, TableRows):
        return [_cells_digest(cells) for cells in inputs.frame.iloc[chosen].itertuples(index=False, name=None)]
    return [_values_digest(data.features.values[position]) for position in data.positions(chosen)]


def digest_of(inputs: Photos | Texts, row: int) -> str:
    return text_digest(inputs.texts[row]) if isinstance(inputs, Texts) else photo_digest(inputs.sources[row])


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def photo_digest(source: ImageSource) -> str:
    """Of a file's bytes, or of the pixels of an image in memory. One that cannot be read counts as an empty file."""
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with suppress(OSError, ValueError):
        if isinstance(source, Path) and source.is_file():
            with source.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if isinstance(source, Image.Image):
            return _image_digest(source)
    return hashlib.sha256().hexdigest()


def _image_digest(image: Image.Image) -> str:
    pixels = image.tobytes()
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    header = repr((image.mode, image.size, image.getpalette(), image.info.get("transparency"), orientation))
    return hashlib.sha256(header.encode() + pixels).hexdigest()


def _cells_digest(cells: tuple[object, ...]) -> str:
    return text_digest("\0".join(map(_cell_text, cells)))


def _cell_text(cell: object) -> str:
    if pd.api.types.is_list_like(cell) and isinstance(cell, Iterable):
        return f"[{','.join(map(_cell_text, cell))}]"
    return as_text(cell)


def _values_digest(values: Array) -> str:
    return hashlib.sha256(np.asarray(values, "<f8").tobytes()).hexdigest()
