"""Digests of the samples' inputs alone: not of their labels, their positions or any option."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from wiggleroom._core.types import Array
from wiggleroom.data.images.pictures import file_behind
from wiggleroom.data.inputs import ImageSource, Photos, TableRows, Texts
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.row_digests import array_digests, table_digests


def input_digests(data: LabelledData) -> Array:
    """Two numbers for each sample in use. A sample is the same as before if either of them is.

    They differ only for a table, where one is of the feature columns and one of the whole row. So it may gain a
    column, or be audited with other columns, and its rows are still known.
    """
    inputs = data.inputs
    if data.embedded is not None:
        digests = np.ascontiguousarray(data.embedded.digests[:, :8]).view("<u8").ravel()
    elif isinstance(inputs, Photos | Texts):
        digests = np.frombuffer(b"".join(bytes.fromhex(digest_of(inputs, row)[:16]) for row in data.rows), "<u8")
    elif isinstance(inputs, TableRows):
        whole = inputs.frame if inputs.whole is None else inputs.whole
        return np.column_stack(table_digests(whole, inputs.frame.columns))[data.rows]
    elif inputs.digests is not None:
        digests = inputs.digests
    else:
        values = data.features.values.reshape(len(data), *data.features.shape)
        digests = array_digests(values, np.arange(len(data)), channels_first=bool(data.transform.channels_first))
    return np.column_stack([digests, digests])


def digest_of(inputs: Photos | Texts, row: int) -> str:
    return text_digest(inputs.texts[row]) if isinstance(inputs, Texts) else photo_digest(inputs.sources[row])


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def photo_digest(source: ImageSource) -> str:
    """Of a file's bytes, or of the pixels of an image in memory. One that cannot be read counts as an empty file."""
    if isinstance(source, Image.Image):
        source = file_behind(source)  # Loading its pixels here would keep the decoder from its file.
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
