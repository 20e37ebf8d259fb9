"""Arrow tables, with the images and class names that Hugging Face keeps in them."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import ImageSource, Photos, TableRows
from wiggleroom.data.phrases import itemised
from wiggleroom.data.raw import Raw
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.arrow_tables import as_table
from wiggleroom.data.tables.roles import split_table


def read(table: pa.Table, reading: Reading, labels: object, folder: Path) -> Raw:
    """The paths of images that the table does not hold itself start from `folder`."""
    raw = split_table(as_table(table), reading, labels)
    if labels is None and isinstance(raw.labels, pd.Series):
        raw = replace(raw, class_names=_class_names(table.schema, str(raw.labels.name)))
    assert isinstance(raw.samples, TableRows)
    frame = raw.samples.frame
    image_columns = [field.name for field in table.schema if field.name in frame.columns and _holds_images(field.type)]
    if not image_columns:
        return raw
    if len(image_columns) > 1:
        raise InputError(
            f"The columns {listing(image_columns)} all hold images. Leave out all but one with --ignore-columns."
        )
    (name,) = image_columns
    others = [column for column in frame.columns if column != name]
    if others:
        reading.notes.append(f"The images in {name!r} are the samples. Left out the {itemised('column', others)}.")
    return _with_images(raw, frame[name], folder)


def _class_names(schema: pa.Schema, label_column: str) -> list[str] | None:
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    feature = features.get(label_column)
    return feature.get("names") if isinstance(feature, dict) else None


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" for field in kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _with_images(raw: Raw, column: pd.Series, folder: Path) -> Raw:
    """A cell is the bytes of a file, or a struct of bytes and path. Distinct paths serve as ids."""
    sources: list[ImageSource] = []
    paths = []
    for cell in column:
        image = cell if isinstance(cell, dict) else {"bytes": cell}
        path = image.get("path")
        paths.append(path)
        sources.append(image.get("bytes") or (path and folder / path))
    ids = raw.ids
    if ids is None and all(paths) and len(set(paths)) == len(paths):
        ids = [str(path) for path in paths]
    return replace(raw, samples=Photos(sources), ids=ids)
