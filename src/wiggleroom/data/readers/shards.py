"""Parquet data sets: one file, or a folder of shards."""

from __future__ import annotations

import re
from pathlib import Path

import pyarrow as pa

from wiggleroom._core.errors import InputError, listing
from wiggleroom.data.raw import Raw
from wiggleroom.data.readers import arrow
from wiggleroom.data.readers.walking import is_result_folder
from wiggleroom.data.reading import Reading
from wiggleroom.data.tables.parquet import read_arrow

_SPLIT = re.compile(r"(?:^|[-_/])(train|test|validation)[-_./]")


def read_folder(folder: Path, reading: Reading) -> Raw | None:
    """Shards, as the Hugging Face hub lays them out: data/train-00000-of-00002.parquet."""
    splits: dict[str, list[Path]] = {}
    for path in sorted((*folder.glob("[!.]*.parquet"), *folder.glob("[!.]*/[!.]*.parquet"))):
        if is_result_folder(path.parent):
            continue
        match = _SPLIT.search(path.relative_to(folder).as_posix())
        if match:
            splits.setdefault(match[1], []).append(path)
        elif path.name.startswith("part"):
            splits.setdefault("train", []).append(path)
    if not splits:
        return None
    shards = splits[reading.choose_split(list(splits), folder)]
    parents = sorted({str(path.parent) for path in shards})
    if len(parents) > 1:
        raise InputError(f"{folder} holds Parquet files in several folders. Give one of {listing(parents)}.")
    return read_files(shards, reading, labels=None)


def read_files(paths: list[Path], reading: Reading, labels: object) -> Raw:
    table = pa.concat_tables([read_arrow(path) for path in paths])
    return arrow.read(table, reading, labels, paths[0].parent)
