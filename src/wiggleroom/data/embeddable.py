"""For --embed: finds the photos or texts in what a reader gave, and has them embedded."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.digests import digest_of
from wiggleroom.data.embedder import Request, Vectors
from wiggleroom.data.features.layout import arranged
from wiggleroom.data.features.shared import WHITE
from wiggleroom.data.images.arrays import ArrayImages
from wiggleroom.data.inputs import Photos, TableRows, Texts
from wiggleroom.data.labelled import Embedded, is_image_shape
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.row_status import RowStatus
from wiggleroom.data.tables.encoding import encode_table
from wiggleroom.data.tables.free_text import choose_text_column


class Found(NamedTuple):
    inputs: Photos | Texts
    columns: tuple[str, ...] | None = None  # of a table, that they come from


def find_inputs(raw: Raw, status: RowStatus, reading: Reading) -> Found:
    samples = raw.samples
    if isinstance(samples, Photos):
        return Found(samples)
    if isinstance(samples, TableRows) and reading.options.shape is None:
        name = choose_text_column(samples.frame, raw.text_column, reading)
        return Found(_texts(samples.frame[name].to_numpy(object), status, reading), (name,))
    if isinstance(samples, TableRows):
        table = encode_table(samples.frame, np.arange(raw.row_count), raw.decimal, reading)
        return Found(_photos(table.x, raw, status, reading), table.columns)
    if samples.size == len(samples) and any(isinstance(cell, str) for cell in samples.flat):
        return Found(_texts(samples.ravel(), status, reading))
    return Found(_photos(samples, raw, status, reading))


def embed(inputs: Photos | Texts, status: RowStatus, reading: Reading) -> tuple[Vectors, Embedded]:
    """Of the rows in use. Those that cannot be embedded are skipped."""
    assert reading.embedder is not None  # Whoever passes --embed down passes an embedder with it.
    rows = status.used.tolist()
    digests = {}
    with reading.progress.bar("Reading samples", len(rows)) as advance:
        for row in rows:
            digests[row] = digest_of(inputs, row)
            advance(1)
    ids = list(status.ids[rows])
    request = Request(inputs, rows, list(digests.values()), ids, reading.options, reading.progress, reading.threads)
    vectors = reading.embedder(request)
    status.skip(vectors.problems)
    reading.notes.extend(vectors.notes)
    reading.applied.add("device")
    _check_like_the_training_set(vectors, reading)
    joined = bytes.fromhex("".join(digests[row] for row in status.used.tolist()))
    function = reading.options.embed if callable(reading.options.embed) else None
    return vectors, Embedded(np.frombuffer(joined, np.uint8).reshape(-1, 32), function)


def with_texts_shown(raw: Raw, inputs: Photos | Texts) -> Raw:
    """What --show-column names follows the text."""
    if isinstance(inputs, Photos):
        return raw
    pairs = zip(inputs.texts, inputs.texts if raw.shown is None else raw.shown, strict=True)
    return replace(raw, shown=[text if more in ("", text) else f"{text} [{more}]" for text, more in pairs])


def _check_like_the_training_set(vectors: Vectors, reading: Reading) -> None:
    theirs = None if reading.fitted is None else reading.fitted.embedding
    ours = vectors.embedding
    if ours is not None and theirs is not None and ours.identity != theirs.identity:
        raise InputError(
            f"The held-out set is embedded by {ours.title}, and the data by {theirs.title}. "
            "Give samples of the data's kind, or embed the data again."
        )


def _texts(cells: Array, status: RowStatus, reading: Reading) -> Texts:
    if reading.options.size is not None:
        raise InputError("--size needs images, and this data is text. Leave it out.")
    texts = [as_text(cell).strip() for cell in cells.tolist()]
    status.skip({row: "the text is empty" for row, text in enumerate(texts) if not text})
    return Texts(texts)


def _photos(samples: Array, raw: Raw, status: RowStatus, reading: Reading) -> Photos:
    x = arranged(samples, reading).x
    if not is_image_shape(x.shape[1:]):
        raise InputError(
            f"--embed needs photos or text, and a sample is numbers of the shape {x.shape[1:]}. For flat rows of "
            "pixels add --shape; to measure the numbers as they are, leave out --embed."
        )
    scale = reading.options.divisor or raw.scale or WHITE.get(x.dtype.name, 1.0)
    flat = x.reshape(len(x), -1)
    low = flat.min(axis=1)[status.used].min() / scale
    high = flat.max(axis=1)[status.used].max() / scale
    if not (low >= 0 and high <= 1):
        raise InputError(
            f"--embed needs pixels within [0, 1], and these run from {low:g} to {high:g}. If they are 8-bit levels, "
            "add --scale 255; if they are normalised, pass the images as they were before."
        )
    return Photos(ArrayImages(x.copy() if raw.borrowed else x, scale))
