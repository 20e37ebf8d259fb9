"""For --embed: finds the photos or texts in what a reader gave, and has them embedded."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.digests import digest_of, text_digest
from wiggleroom.data.embedder import Request, Vectors, are_alike
from wiggleroom.data.features.layout import arranged
from wiggleroom.data.features.shared import WHITE
from wiggleroom.data.images.arrays import ArrayImages
from wiggleroom.data.inputs import Photos, TableRows, Texts
from wiggleroom.data.labelled import Embedded, LabelledData, is_image_shape
from wiggleroom.data.labels import as_text
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.row_status import RowStatus
from wiggleroom.data.tables.encoding import encode_table
from wiggleroom.data.tables.free_text import choose_text_columns, encodable, joined, readable, split, texts_left_out


class Found(NamedTuple):
    inputs: Photos | Texts
    columns: tuple[str, ...] | None = None  # of a table, that they come from


class _SeveralTexts(Texts):
    """Each is joined from the cells of several columns."""


def find_inputs(raw: Raw, status: RowStatus, reading: Reading) -> Found:
    samples = raw.samples
    if isinstance(samples, Photos):
        return Found(samples)
    if isinstance(samples, TableRows) and reading.options.shape is None:
        names = choose_text_columns(samples.frame, raw, reading)
        texts = _texts(samples.frame[list(names)].to_numpy(object), status, reading)
        return Found(replace(texts, left_out=texts_left_out(samples.frame, names, raw, reading)), names)
    if isinstance(samples, TableRows):
        table = encode_table(samples.frame, np.arange(raw.row_count), raw.decimal, reading)
        return Found(_photos(table.x, raw, status, reading), table.columns)
    if samples.size == len(samples) and any(isinstance(cell, str) for cell in samples.flat):
        return Found(_texts(samples.reshape(-1, 1), status, reading))
    return Found(_photos(samples, raw, status, reading))


def embed(inputs: Photos | Texts, status: RowStatus, reading: Reading) -> tuple[Vectors, Embedded]:
    """Of the rows in use. Those that cannot be embedded are skipped."""
    rows = status.used.tolist()
    digests = {}
    with reading.progress.bar("Reading samples", len(rows)) as advance:
        for row in rows:
            digests[row] = digest_of(inputs, row)
            advance(1)
    ids = list(status.ids[rows])
    vectors = _vectors(inputs, rows, list(digests.values()), ids, reading)
    status.skip(vectors.problems)
    reading.notes.extend(vectors.notes)
    reading.applied.add("device")
    _check_like_the_training_set(vectors, reading)
    in_use = bytes.fromhex("".join(digests[row] for row in status.used.tolist()))
    function = reading.options.embed if callable(reading.options.embed) else None
    return vectors, Embedded(np.frombuffer(in_use, np.uint8).reshape(-1, 32), function)


def check_function_unchanged(data: LabelledData, reading: Reading) -> None:
    """Before more samples join data that a function embedded earlier: its weights may have changed since."""
    function = reading.options.embed
    if not (isinstance(data.inputs, Photos | Texts) and (callable(function) or ":" in Path(str(function)).name)):
        return
    some = slice(None, None, -(-len(data) // 3))
    rows = data.rows[some].tolist()
    digests = [digest_of(data.inputs, row) for row in rows]
    now = _vectors(data.inputs, rows, digests, data.table["id"].iloc[rows].tolist(), reading)
    if not are_alike(now.values, data.features.values[some]):
        raise InputError("The function of --embed now gives other vectors than it gave the data. Embed the data again.")


def with_texts_shown(raw: Raw, inputs: Photos | Texts) -> Raw:
    """What --show-column names follows the text."""
    if isinstance(inputs, Photos):
        return raw
    shown = []
    for text, more in zip(inputs.texts, inputs.texts if raw.shown is None else raw.shown, strict=True):
        cells, whole = (split(text), readable(text)) if isinstance(inputs, _SeveralTexts) else ([], text)
        shown.append(encodable(whole if more in ("", text, *cells) else f"{whole} [{more}]"))
    return replace(raw, shown=shown)


def _vectors(inputs: Photos | Texts, rows: list[int], digests: list[str], ids: list[str], reading: Reading) -> Vectors:
    """Each of several columns has its own part of the vector, so a long one cannot drown a short one."""
    assert reading.embedder is not None  # Whoever passes --embed down passes an embedder with it.
    fitted = None if reading.fitted is None else reading.fitted.embedding
    request = Request(inputs, rows, digests, ids, reading.options, reading.progress, reading.threads, fitted)
    if not isinstance(inputs, _SeveralTexts):
        return reading.embedder(request)
    cells = np.array([split(inputs.texts[row]) for row in rows], object)
    is_filled = cells != ""
    texts = cells[is_filled].tolist()
    ids = [ids[position] for position in np.nonzero(is_filled)[0]]
    found = reading.embedder(
        replace(request, inputs=Texts(texts), rows=range(len(texts)), digests=list(map(text_digest, texts)), ids=ids)
    )
    values = np.zeros((*cells.shape, found.values.shape[1]), np.float32)
    values[is_filled] = found.values
    values /= np.sqrt(is_filled.sum(axis=1))[:, None, None]
    embedding = found.embedding and found.embedding.changed(
        features=values[0].size, preprocessing=f"{found.embedding.preprocessing}, {cells.shape[1]} columns side by side"
    )
    return replace(found, values=values.reshape(len(rows), -1), embedding=embedding)


def _check_like_the_training_set(vectors: Vectors, reading: Reading) -> None:
    theirs = None if reading.fitted is None else reading.fitted.embedding
    ours = vectors.embedding
    if ours is None or theirs is None or ours.is_like(theirs):
        return
    if ours.title == theirs.title and ours.long_texts:
        raise InputError(
            "The held-out set has long texts, which are read whole, and the data was embedded by an earlier release, "
            "which cut them short. Embed the data again, from its source."
        )
    raise InputError(
        f"The held-out set is embedded by {ours.title}, and the data by {theirs.title}. "
        "Give samples of the data's kind, or embed the data again."
    )


def _texts(cells: Array, status: RowStatus, reading: Reading) -> Texts:
    if reading.options.size is not None:
        raise InputError("--size needs images, and this data is text. Leave it out.")
    texts = [joined([as_text(cell).strip() for cell in row]) for row in cells.tolist()]
    status.skip({row: "the text is empty" for row, text in enumerate(texts) if not text})
    return Texts(texts) if cells.shape[1] == 1 else _SeveralTexts(texts)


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
