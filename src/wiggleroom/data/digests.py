"""Digests of the samples' inputs alone: not of their labels, their positions or any option.

Decisions are tied to these, so their definition never changes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData, TableRows, Texts
from wiggleroom.formats.images.decoding import file_behind
from wiggleroom.formats.reading import ImageSource, Photos

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_VALUES = 1 << 16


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


def array_digests(samples: Array, rows: Array, *, channels_first: bool = False) -> Array:
    """Of the values in float64. With `channels_first`, they are put back in the order in which they came."""
    if channels_first and samples.ndim == 4:
        samples = samples.transpose(0, 3, 1, 2)
    digests = np.empty(len(rows), np.uint64)
    step = max(1, _CHUNK_VALUES // samples[0].size)
    places = _mixed(np.arange(1, samples[0].size + 1, dtype=np.uint64))
    for top in range(0, len(rows), step):
        some = samples[rows[top : top + step]]
        digests[top : top + step] = _mixed(_bits(some).reshape(len(some), -1) ^ places).sum(axis=1)
    return digests


def table_digests(frame: pd.DataFrame, features: Iterable[str]) -> tuple[Array, Array]:
    """Of the feature columns, and of all columns. Their order does not count, and their names do."""
    of_features, of_all = np.zeros((2, len(frame)), np.uint64)
    wanted = set(features)
    for name, column in frame.items():
        cells = _mixed(_cell_digests(column) ^ np.uint64(_digest(str(name))))
        of_all += cells
        if name in wanted:
            of_features += cells
    return of_features, of_all


def _cell_digests(column: pd.Series) -> Array:
    if column.dtype.kind in "biuf":
        return _bits(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) != "string":
        return np.array([_digest(cell) for cell in column], np.uint64)
    codes, distinct = pd.factorize(column)
    return np.asarray(np.array([*map(_digest, distinct.tolist()), _digest(None)], np.uint64)[codes])


def _digest(cell: object) -> int:
    if isinstance(cell, list | tuple | np.ndarray) and (array := np.asarray(cell, object).ravel()).size:
        try:
            content = array.astype("<f8").tobytes()
        except (TypeError, ValueError):
            content = repr([_digest(part) for part in array]).encode()
    else:
        content = str(cell).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _bits(values: Array) -> Array:
    return np.asarray(np.add(values, 0.0, dtype=np.float64, casting="unsafe", order="C").view(np.uint64))


def _mixed(bits: Array) -> Array:
    """Spreads every bit over all the others."""
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(32)) * _MIXER
    return np.asarray(bits ^ bits >> np.uint64(29))
