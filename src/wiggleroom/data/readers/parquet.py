"""Parquet files and Arrow tables, Hugging Face's among them."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.inputs import Photos
from wiggleroom.data.raw import Raw, check_size, reading_as
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.columns import split_table

SUFFIXES = (".parquet", ".pq")


def read_folder(folder: Path, reading: Reading) -> Raw | None:
    """Shards, as the Hugging Face hub lays them out: data/train-00000-of-00002.parquet."""
    splits: dict[str, list[Path]] = {}
    for path in sorted((*folder.glob("[!.]*.parquet"), *folder.glob("[!.]*/[!.]*.parquet"))):
        if not (path.parent / "wiggleroom.json").exists():
            match = re.search(r"(?:^|[-_/])(train|test|validation)[-_./]", path.relative_to(folder).as_posix())
            if match or path.name.startswith("part"):
                splits.setdefault(match[1] if match else "train", []).append(path)
    if not splits:
        return None
    shards = splits[reading.choose_split(list(splits), folder)]
    if len(homes := sorted({str(path.parent) for path in shards})) > 1:
        raise InputError(f"{folder} holds Parquet files in several folders. Give one of {listing(homes)}.")
    return read_files(shards, reading, None)


def _table(path: Path) -> Any:
    with reading_as("a Parquet file", path), pq.ParquetFile(path) as file:
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        values = sum(group.column(number).num_values for group in groups for number in range(group.num_columns))
        check_size(file.metadata.num_rows, [values // max(file.metadata.num_rows, 1)], 4)
        return file.read()


def read_frame(path: Path) -> Any:
    return _table(path).to_pandas(ignore_metadata=True)


def read_files(paths: list[Path], reading: Reading, labels: Any) -> Raw:
    return from_arrow(pa.concat_tables([_table(path) for path in paths]), reading, labels, paths[0].parent)


def from_arrow(table: Any, reading: Reading, labels: Any, home: Path) -> Raw:
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    described = metadata.get("info", {}).get("features") or {}
    raw = split_table(table.to_pandas(ignore_metadata=True), reading, labels)
    if labels is None and isinstance(feature := described.get(raw.labels.name), dict):
        raw.class_names = feature.get("names")
    images = [
        field.name for field in table.schema if field.name in raw.samples.frame.columns and _holds_images(field.type)
    ]
    if len(images) > 1:
        raise InputError(f"The columns {listing(images)} all hold images. Leave out all but one with --ignore-columns.")
    if images:
        if others := [column for column in raw.samples.frame.columns if column != images[0]]:
            reading.notes.append(
                f"The images in {images[0]!r} are the samples. Left out the columns {listing(others)}."
            )
        cells = [cell if isinstance(cell, dict) else {"bytes": cell} for cell in raw.samples.frame[images[0]]]
        paths = [cell.get("path") for cell in cells]
        raw.samples = Photos(
            [cell.get("bytes") or (path and home / path) for cell, path in zip(cells, paths, strict=True)]
        )
        if raw.ids is None and all(paths) and len(set(paths)) == len(paths):
            raw.ids = [str(path) for path in paths]
    return raw


def _holds_images(kind: Any) -> bool:
    struct = pa.types.is_struct(kind) and "bytes" in [field.name for field in kind]
    return bool(struct or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))
