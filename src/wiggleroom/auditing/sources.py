"""How a result remembers its data, and finds it again."""

from __future__ import annotations

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array, Json
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.loading import read, reread
from wiggleroom.data.options import Options, Reading

_TABLE_COLUMNS = ["index", "id", "status", "label", "reason", "shown"]


def describe(data: Dataset) -> Json:
    return {
        "fingerprint": data._fingerprint,
        "source": data._source,
        "shape": data.shape,
        "scale": data._scale,
        "classes": data.classes,
        "numbers": data._numbers,
        "notes": data.notes,
        "transform": data._transform,
    }


def identity(data: Dataset) -> str:
    """The fingerprint, together with all else of the data that a result shows."""
    rows = pd.util.hash_pandas_object(data._table, index=False, categorize=False).to_numpy()
    return hashlib.sha256(data._fingerprint.encode() + rows.tobytes()).hexdigest()


def name_of(source: Json | None) -> str:
    if source is None:
        return "data"
    return str(source["name"] if "name" in source else Path(source["path"]).name or "data")


def rebuilt(record: Json, table: Any, values: Array) -> Dataset:
    """The Dataset of a result that holds its values itself."""
    used = (table["status"] == "used").to_numpy()
    labels = pd.Index(record["classes"]).get_indexer(table["label"][used]).astype(np.int64)
    numbers = record["numbers"] and tuple(record["numbers"])
    table = table[table.columns.intersection(_TABLE_COLUMNS)]
    shape, classes, notes = (tuple(record[key]) for key in ("shape", "classes", "notes"))
    values.flags.writeable = False
    data = Dataset(
        shape,
        classes,
        np.flatnonzero(used),
        notes,
        values,
        record["scale"],
        labels,
        table,
        numbers,
        record["transform"],
    )
    return checked(data, record, "The data saved with the result")


def found_again(record: Json, reading: Reading, moved: Any = None, fitted: Json | None = None) -> Dataset:
    """Read the data from its source, or from where it has `moved`, which may also be a Dataset."""
    if isinstance(moved, Dataset):
        return checked(moved, record, "The data given")
    reading = replace(reading, notes=[], fitted=fitted)
    if record["source"] is not None:
        data = reread(record["source"], reading, moved)
    else:
        data = read(moved, replace(reading, options=Options.of(record["transform"]["options"])))
    where = os.fspath(moved) if isinstance(moved, str | os.PathLike) else name_of(record["source"])
    return checked(data, record, f"The data in {where}")


def checked(data: Dataset, record: Json, what: str) -> Dataset:
    if data._fingerprint != record["fingerprint"]:
        raise InputError(
            f"{what} has changed since the audit: its fingerprint differs. Audit it again, or point to the "
            "audited data with --data."
        )
    return data


def worker_values(record: Json) -> Array | None:
    """On a cluster's worker: the values from the same source, if it is there and is the same."""
    if "path" not in record["source"]:
        return None  # A name could start a download on every worker.
    try:
        return found_again(record, Reading(Options()))._values
    except InputError:
        return None


def held_out_again(manifest: Json, reading: Reading, moved: Any) -> Dataset:
    """The held-out set. If it is gone from its place, it may have moved along with the training set."""
    record = manifest["against"]
    before = (manifest["data"]["source"] or {}).get("path")
    path = record["source"].get("path")
    now = None
    if path and not Path(path).exists():
        if before and isinstance(moved, str | os.PathLike):
            now = os.path.normpath(Path(moved, os.path.relpath(path, before)))
        if now is None or not Path(now).exists():
            raise InputError(f"The held-out set is no longer at {path}. Put it back, or move it along with --data.")
    return found_again(record, reading, now, manifest["data"]["transform"])
