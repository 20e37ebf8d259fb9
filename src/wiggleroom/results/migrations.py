"""Folders of earlier formats, described as today's. Opening one changes nothing; the next save rewrites it.

Formats 1 and 2 hold their notes as words alone, and a label score that no audit computes any more. That becomes an
entry of its own, so that a later audit leaves it alone. Format 1's manifest describes one whole run, and does not
say which part wrote what. That is worked out here from the names that it used. It has no doubt and no leak scores, so
the cases of those findings are made from the columns that it does have. Format 2 compared unequal attacks as equals,
and had a quick attack that masked gradients mislead. Such figures move to keys of their own, out of the gates' way.
"""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from wiggleroom._core.types import Json
from wiggleroom.results.data_sets import DATA, HELD_OUT, ROW_COLUMNS, TABLE_OF, VALUES_FILE_OF, identity
from wiggleroom.results.entry import CASES, SUMMARY, UNLIMITED, Entry, Listing, Manifest
from wiggleroom.results.folder import Folder
from wiggleroom.results.previews import PREVIEWS
from wiggleroom.results.probes import MISLED, Difference, ProbeRecord, under_attack
from wiggleroom.results.result import Result
from wiggleroom.results.schema import placed


class _Part(NamedTuple):
    """What a part wrote in format 1. It was computed if the summary has the first of its places."""

    places: tuple[str, ...]
    columns: tuple[str, ...] = ()
    held_columns: tuple[str, ...] = ()
    arrays: tuple[str, ...] = ()
    margins: str | None = None
    notes: tuple[str, ...] = ()  # words by which its notes are known


def _nearest(*prefixes: str) -> tuple[str, ...]:
    return tuple(f"{prefix}_{what}" for prefix in prefixes for what in ("distance", "neighbor"))


_PARTS = {
    "duplicates": _Part(("duplicates",), ("duplicate_of", "conflict")),
    "l2": _Part(("l2",), _nearest("l2"), margins="l2"),
    "hull": _Part(
        ("hull",), ("hull_distance", "hull_class"), arrays=("hull",), notes=("hulls of k", "did not converge")
    ),
    "linf": _Part(("linf",), _nearest("linf"), margins="linf"),
    "perception": _Part(("perception",), ("steps", "steps_neighbor"), arrays=("scales", "observer"), margins="steps"),
    "labels": _Part(("labels",), ("label_score", "suggested_label", "own_hull_distance"), notes=("very unequal",)),
    "ceiling": _Part(("ceiling.l2", "ceiling.linf"), arrays=("ceiling-l2", "ceiling-linf")),
    "against": _Part(
        ("against.name", "against.samples", "against.l2"),
        held_columns=_nearest("own_l2", "l2"),
        notes=("Held-out set: ", "held-out set has classes", "held-out set seem"),
    ),
    "against_linf": _Part(("against.linf",), held_columns=_nearest("own_linf", "linf")),
    "leaks": _Part(
        ("against.exact_leaks", "against.conflicting_leaks", "against.near_leaks", "against.near_leak_distance"),
        held_columns=("leak",),
    ),
    "coverage": _Part(("against.perception",), held_columns=("steps_to_training",)),
    "radii": _Part(("ceiling.requested", "ceiling.largest_class_share"), notes=("the conflict graph has",)),
}


def migrated_manifest(stored: Json, folder: Folder) -> Manifest:
    version = stored["format_version"]
    if version == 1:
        stored = _from_format_1(stored, folder)
    if version <= 2:
        stored = stored | {"entries": dict(_from_format_2(stored["entries"]))}
    return Manifest.model_validate(stored)


def migrated_entries(stored: Mapping[str, Entry]) -> dict[str, Entry]:
    """What format 1 lacks, and only its tables can give."""
    entries = dict(stored)
    result = Result(entries)
    if {DATA, "label_score", "labels"} <= set(entries) and not entries["labels"].tables:
        scored = result.samples.dropna(subset="label_score").sort_values("label_score", ascending=False, kind="stable")
        cases = pd.DataFrame(
            {"row": scored["index"], "score": scored["label_score"], "suggestion": scored["suggested_label"]}
        )
        entries["labels"] = replace(entries["labels"], tables={f"{CASES}labels": cases.reset_index(drop=True)})
    if {"leaks", "against", HELD_OUT} <= set(entries) and not entries["leaks"].extent:
        leaks = result.table("against").dropna(subset="leak")
        is_other = ~(leaks["own_l2_distance"] < leaks["l2_distance"]) & leaks["l2_distance"].notna()
        rows = leaks["l2_neighbor"].where(is_other, leaks["own_l2_neighbor"])
        distances = leaks["l2_distance"].where(is_other, leaks["own_l2_distance"])
        cases = pd.DataFrame({"row": rows, "held_out": leaks["index"]}).iloc[distances.argsort(kind="stable")]
        arrays = {}
        if (pictures := result.arrays(PREVIEWS).get("leaks")) is not None:  # They were kept without their rows.
            held = cases["held_out"].to_numpy("int64")[: len(pictures)]
            arrays[f"{PREVIEWS}-leaks"] = {"leaks_held_rows": held, "leaks_held_pixels": pictures}
        tables = {**entries["leaks"].tables, f"{CASES}leaks": cases.reset_index(drop=True)}
        entries["leaks"] = replace(entries["leaks"], tables=tables, arrays=arrays)
    return entries


def _from_format_2(entries: Json) -> Iterator[tuple[str, Json]]:
    for name, listing in entries.items():
        listing = listing | {"notes": [{"code": "", "text": text} for text in listing["notes"]]}
        if name == "labels":
            yield "label_score", listing
            if "doubt" not in entries:
                yield "labels", {"details": _disagreeing(entries)}
        elif name == "doubt":
            yield "labels", listing | {"details": _disagreeing(entries)}
        elif name.startswith("probe/"):
            yield name, listing | {"summary": _probe_summary(name.removeprefix("probe/"), entries)}
        else:
            yield name, listing


def _probe_summary(name: str, entries: Json) -> Json:
    def stored(model: str) -> Json:
        return dict(entries[f"probe/{model}"]["summary"]["probe"]["models"][model])

    found = stored(name)
    record = ProbeRecord.model_validate(found)
    versus = record.versus_baseline
    baseline = None
    if versus and f"probe/{versus.baseline}" in entries:
        baseline = ProbeRecord.model_validate(stored(versus.baseline))
    attacks, differences = [], []
    for number, attack in enumerate(record.attacks or ()):
        moved = ("accuracy", "interval") if attack.is_misled else ()
        attacks.append({MISLED * (key in moved) + key: value for key, value in found["attacks"][number].items()})
        if versus and isinstance(difference := versus.attacks[number], Difference):
            threats = [(one.norm, one.epsilon, one.budget) for one in (baseline and baseline.attacks) or ()]
            threat = attack.norm, attack.epsilon, attack.budget
            other = (baseline, threats.index(threat)) if baseline and threat in threats else (record, number)
            differences.append(under_attack(difference, record, number, *other).as_json())
    if attacks:
        found["attacks"] = attacks
    if differences:
        found["versus_baseline"] = found["versus_baseline"] | {"attacks": differences}
    return placed("probe.models", {name: found})


def _disagreeing(entries: Json) -> Json:
    """A label score above 0.5 said that a sample fits another class better."""
    return {"disagreeing": entries["labels"]["summary"]["labels"]["suspects"]} if "labels" in entries else {}


def _from_format_1(old: Json, folder: Folder) -> Json:
    try:
        entries = dict(_Format1(old, folder).listings())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        # All that is left is which data it was. Its table is named, and holds nothing, so it counts as lost.
        entries = {DATA: _Listing(settings={"fingerprint": old["data"]["fingerprint"]}, tables={"summary": ()})}
    listings = {name: listing.model_dump() for name, listing in entries.items()}
    return {"format_version": 1, "version": old["version"], "files": dict.fromkeys(old["files"]), "entries": listings}


class _Listing(Listing):
    notes: tuple[str, ...] = ()  # type: ignore[assignment]


class _Format1:
    def __init__(self, old: Json, folder: Folder) -> None:
        self._old = old
        self._folder = folder
        self._summary: Json = json.loads(folder.locate(SUMMARY).read_text("utf-8"))

    def listings(self) -> Iterator[tuple[str, _Listing]]:
        yield (
            DATA,
            self._data_set(DATA, "data").changed(summary={"data": self._summary["data"]}, notes=self._data_notes()),
        )
        if "against" in self._old:
            yield HELD_OUT, self._data_set(HELD_OUT, "against")
        yield "evidence", _Listing(arrays=self._members("evidence"))
        if "labels" in self._summary or "against" in self._summary:
            yield "own_l2", _Listing(tables={"samples": _nearest("own_l2")})
        for name, part in _PARTS.items():
            if self._at(part.places[0]) is not None:
                yield name, self._part(name, part)
        if self._old["settings"]["observer"] and "perception" not in self._summary:
            yield "observer", _Listing(details=self._old["settings"], arrays=self._members("observer"))
        yield "without_conflicts", self._without_conflicts()
        yield from self._radii()
        yield from self._probes_and_studies()

    def _at(self, place: str) -> Json | None:
        node: Json | None = self._summary
        for key in place.split("."):
            node = None if node is None else node.get(key)
        return node

    def _members(self, *names: str) -> dict[str, tuple[str, ...]]:
        found = {}
        for name in names:
            if f"{name}.npz" not in self._old["files"]:
                continue
            try:
                with zipfile.ZipFile(self._folder.locate(f"{name}.npz")) as archive:
                    found[name] = tuple(member.removesuffix(".npy") for member in archive.namelist())
            except (OSError, zipfile.BadZipFile):  # The store notices when it reads the file.
                found[name] = ()
        return found

    def _table(self, name: str) -> pd.DataFrame | None:
        try:
            return pd.read_parquet(self._folder.locate(f"{name}.parquet"))
        except (OSError, ValueError):
            return None

    def _data_set(self, name: str, key: str) -> _Listing:
        described = self._old[key]
        table = self._table(TABLE_OF[name])
        values = tuple({VALUES_FILE_OF[name]} & set(self._old["files"]))
        if table is None:
            return _Listing(settings={"fingerprint": described["fingerprint"]}, tables={TABLE_OF[name]: ()})
        columns = [column for column in table.columns if name == DATA or column in ROW_COLUMNS]
        return _Listing(
            tables={TABLE_OF[name]: tuple(columns)},
            files=values,
            details=described,
            settings=identity(described["fingerprint"], table),
            extent=int(described["source"] is not None),
        )

    def _notes(self, part: _Part) -> tuple[str, ...]:
        later = [note for note in self._summary["notes"] if note not in self._old["data"]["notes"]]
        return tuple(note for note in later if any(words in note for words in part.notes))

    def _data_notes(self) -> tuple[str, ...]:
        taken = {note for part in _PARTS.values() for note in self._notes(part)}
        return tuple(note for note in self._summary["notes"] if note not in taken)

    def _part(self, name: str, part: _Part) -> _Listing:
        used = self._old["settings"]
        settings = {
            "hull": {"neighbors": used["neighbors"]},
            "perception": {"observer": used["observer"], "observer_table": used["observer_table"]},
        }
        summary: Json = {}
        for place in part.places:
            first, _, second = place.partition(".")
            summary[first] = summary.get(first, {}) | {second: self._at(place)} if second else self._at(place)
        arrays = self._members(*part.arrays)
        if part.margins is not None:
            kept = self._members("margins")["margins"]
            arrays["margins"] = tuple(member for member in kept if member.removesuffix("_pair") == part.margins)
        tables = {"samples": part.columns, "against": part.held_columns}
        return _Listing(
            summary=summary,
            notes=self._notes(part),
            tables={table: columns for table, columns in tables.items() if columns},
            arrays=arrays,
            settings=settings.get(name, {}),
            extent=int(name == "hull" and used["all_pairs"]),
        )

    def _without_conflicts(self) -> _Listing:
        margins = sum(name in self._summary for name in ("l2", "hull", "linf", "perception"))
        summary = {key: value for key, value in self._summary.items() if key == "without_conflicts"}
        return _Listing(summary=summary, extent=margins)

    def _radii(self) -> Iterator[tuple[str, _Listing]]:
        requested = self._summary.get("ceiling", {}).get("requested", ())
        for epsilon, found in zip(self._old["settings"]["epsilons"], requested, strict=True):
            yield f"radii/{epsilon}", _Listing(details=found, extent=UNLIMITED if found["whole_graph"] else 0)

    def _probes_and_studies(self) -> Iterator[tuple[str, _Listing]]:
        for name, found in self._summary.get("probe", {}).get("models", {}).items():
            table = self._table(f"probe-{name}")
            yield (
                f"probe/{name}",
                _Listing(
                    summary=placed("probe.models", {name: found}),
                    tables={f"probe-{name}": () if table is None else tuple(table.columns)},
                    arrays=self._members(f"probe-{name}"),
                    repeatable=False,
                ),
            )
        for name, found in self._summary.get("study", {}).items():
            models = tuple(file for file in self._old["files"] if file.startswith(f"{name}-") and file.endswith(".pt2"))
            arrays = self._members(f"study-{name}")
            yield (
                f"study/{name}",
                _Listing(summary=placed("study", {name: found}), arrays=arrays, files=models, repeatable=False),
            )
