"""The result of an audit, in memory and as a folder."""

from __future__ import annotations

import html
import json
import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.files import read_arrays, write_arrays
from wiggleroom._core.spreadsheet import to_csv
from wiggleroom._core.types import Arrays, Json
from wiggleroom.auditing import sources
from wiggleroom.auditing.answers import answers
from wiggleroom.auditing.critical import CriticalPoints
from wiggleroom.auditing.folder import MANIFEST, Folder, Writer, strict, text_writer, to_json
from wiggleroom.auditing.suspects import suspects
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.options import Options, Reading
from wiggleroom.data.raw import reading_as
from wiggleroom.geometry.hull.pairs import Pairs
from wiggleroom.perception.observer import TABLE_LEVELS, Observer

__all__ = ["AuditResult", "CriticalPoints", "open_audit"]

_SETS = {"data": "samples", "against": "against"}  # each data set's table


class AuditResult:
    """What `audit` and `open_audit` return.

    `summary` is summary.json as a dict. `samples` has one row for each input row, and `against` one for each
    row of the held-out set, if there is one.
    """

    def __init__(self, summary: Json, manifest: Json, tables: dict[str, Any], arrays: dict[str, Arrays]) -> None:
        self.summary: Json = strict(summary)
        self._manifest: Json = strict(manifest)
        self._tables = tables
        self._arrays = arrays
        self._sets: dict[str, Dataset] = {}
        self._files: dict[str, Path | bytes] = {}  # whatever else the folder holds: the report, saved models
        self._folder: Folder | None = None
        self._reading = Reading(Options())
        self._moved: Any = None

    def __repr__(self) -> str:
        return "\n".join(f"{answer.topic}: {answer.text}" for answer in answers(self.summary))

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left">{}</td>'
        rows = ("".join(cell.format(html.escape(part)) for part in answer) for answer in answers(self.summary))
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    @property
    def samples(self) -> Any:
        return self._tables["samples"]

    @property
    def against(self) -> Any:
        return self._tables.get("against")

    @property
    def probes(self) -> dict[str, Any]:
        """For each probed model, a table with one row for each sample and measurement."""
        return {name: self._tables[f"probe-{name}"] for name in self.summary.get("probe", {}).get("models", ())}

    @property
    def suspects(self) -> Any:
        """The table of suspects.csv: conflicting duplicates, then the most doubtful labels."""
        return suspects(self.samples)

    @property
    def data(self) -> Dataset:
        """The audited data. An opened result reads it again on first use, and notices if it has changed."""
        return self._set("data")

    def critical_points(self, kind: str = "local") -> CriticalPoints:
        """The "local" or "global" critical pairs, each sample's "nearest" hull, or "all" pairs if they were kept."""
        if "hull" not in self._arrays:
            raise InputError("This audit has no hull part, so it has no critical points. Audit with --only hull.")
        pairs = Pairs(**self._arrays["hull"])
        if kind == "local":
            chosen = np.flatnonzero(pairs.locally_critical())
        elif kind == "global":
            chosen = np.flatnonzero(pairs.closer_than(self.summary["l2"]["min_distance"] / 2))
        elif kind == "nearest":
            chosen = pairs.first_nearest(self.samples["hull_distance"].to_numpy())
        elif kind == "all" and self._manifest["settings"]["all_pairs"]:
            chosen = np.arange(len(pairs.sample))
        else:
            raise InputError(f"The kind is 'local', 'global', 'nearest' or, after --all-pairs, 'all'; not {kind!r}.")
        record = self._manifest["data"]
        labels = self.samples["label"].to_numpy(object)
        classes = np.array(record["classes"], object)
        return CriticalPoints(pairs.take(chosen), labels, classes, tuple(record["shape"]), lambda: self.data)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the result folder, whole or not at all. Replacing another run's result needs `overwrite`."""
        folder = Folder(path)
        with folder.locked():
            folder.holds(self._manifest["identity"], overwrite)
            files = self._writers()
            held = {name: source for name, source in self._files.items() if name not in files}
            keep = [name for name, source in held.items() if source == folder.path / name]
            files |= {name: _copier(source) for name, source in held.items() if name not in keep}
            folder.write(self._manifest, files, keep)
        self._folder = folder
        self._files |= {name: folder.path / name for name in held}
        return folder.path

    def _writers(self) -> dict[str, Writer]:
        files = {"summary.json": text_writer(to_json(self.summary))}
        files |= {f"{name}.parquet": partial(table.to_parquet, index=False) for name, table in self._tables.items()}
        files |= {f"{name}.npz": partial(write_arrays, arrays=arrays) for name, arrays in self._arrays.items()}
        if "labels" in self.summary:
            files["suspects.csv"] = lambda path: path.write_text(to_csv(self.suspects), "utf-8")
        for key, data in self._sets.items():
            if self._manifest[key]["source"] is None and f"{key}.npy" not in self._files:
                files[f"{key}.npy"] = partial(np.save, arr=data._values)
        return files

    def _attach(self, name: str, content: bytes) -> None:
        """Add one file to the folder that this result is saved in."""
        assert self._folder is not None
        with self._folder.locked():
            self._folder.holds(self._manifest["identity"], overwrite=False)
            self._folder.write(self._manifest, {name: _copier(content)}, (self._folder.manifest() or {})["files"])
        self._files[name] = self._folder.path / name

    def _set(self, key: str) -> Dataset:
        if key not in self._sets:
            record = self._manifest[key]
            moved = self._moved if key == "data" else None
            saved = self._files.get(f"{key}.npy")
            if isinstance(saved, Path) and moved is None:
                with reading_as("a .npy file", saved):
                    values = np.load(saved, allow_pickle=False)
                self._sets[key] = sources.rebuilt(record, self._tables[_SETS[key]], values)
            elif key == "data":
                self._sets[key] = sources.found_again(record, self._reading, moved)
            else:
                self._sets[key] = sources.held_out_again(self._manifest, self._reading, self._moved)
        return self._sets[key]

    @property
    def _observer(self) -> Observer | None:
        name = self._manifest["settings"]["observer"]
        if "observer" not in self._arrays:
            return None if name is None else Observer.parse(name)
        stored = self._arrays["observer"]
        observer = Observer(partial(np.interp, xp=TABLE_LEVELS, fp=stored["table"]), lattice=bool(stored["lattice"]))
        observer.name = name
        return observer


def _copier(source: Path | bytes) -> Writer:
    return partial(shutil.copyfile, source) if isinstance(source, Path) else lambda path: path.write_bytes(source)


def open_audit(path: str | os.PathLike[str], *, data: Any = None) -> AuditResult:
    """Open a result folder. `data` says where the audited data is, if it has moved."""
    folder = Folder(path)
    manifest = folder.manifest()
    if manifest is None:
        raise InputError(f"{os.fspath(path)} is not the folder of a finished audit: it has no {MANIFEST}.")
    paths = {name: folder.locate(name) for name in manifest.pop("files")}
    with reading_as("a whole result folder", os.fspath(path)):
        summary = json.loads(paths["summary.json"].read_text("utf-8"))
        tables = {file.stem: pd.read_parquet(file) for file in paths.values() if file.suffix == ".parquet"}
        arrays = {file.stem: read_arrays(file) for file in paths.values() if file.suffix == ".npz"}
    result = AuditResult(summary, manifest, tables, arrays)
    derived = result._writers()
    result._files = {name: file for name, file in paths.items() if name not in derived and file.exists()}
    result._folder = folder
    result._moved = data
    return result
