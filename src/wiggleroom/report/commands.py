"""The command that audits a result's data again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from wiggleroom._core.terminal import command, nearby
from wiggleroom._core.types import Json
from wiggleroom.options.declaring import flag_name
from wiggleroom.options.reading import ReadingOptions
from wiggleroom.results.data_sets import DATA, HELD_OUT, Description
from wiggleroom.results.result import Result

_LENGTHS = ("shape", "size")


def audit_again(result: Result, out: str, changes: Json, data: str | None = None) -> str | None:
    """The audit of the same data and held-out set, read alike but for `changes`. None if no command can read them."""
    source = Description.in_entry(result.entries[DATA]).source
    if source is None:
        return None
    options = source.options | changes
    if str(options.get("embed")).startswith("<function"):
        return None
    words = ["audit", data or source.name or nearby(source.location), *_flags(options)]
    held_out = Description.in_entry(result.entries[HELD_OUT]).source if HELD_OUT in result.entries else None
    if held_out is not None:
        words += ["--against", held_out.name or nearby(held_out.location)]
        if labels := held_out.options.get("labels"):
            words += ["--against-labels", nearby(labels)]
        if held_out.options.get("split") not in (None, "test"):
            words += ["--against-split", held_out.options["split"]]
    return command(*words, "--out", out)


def unused_folder(beside: Path, ending: str) -> str:
    """A name for another result: photos-audit gives photos-cleaned-audit."""
    stem = f"{beside.name.removesuffix('-audit')}-{ending}"
    candidate, number = beside.with_name(f"{stem}-audit"), 1
    while candidate.exists():
        number += 1
        candidate = beside.with_name(f"{stem}-{number}-audit")
    return nearby(candidate)


def _flags(options: Json) -> Iterator[str]:
    defaults = ReadingOptions()
    for name, value in options.items():
        if value is None or value == getattr(defaults, name, None) or (name, value) == ("split", "train"):
            continue
        if value is True:
            yield flag_name(name)
            continue
        for text in _texts(name, value):
            yield from (flag_name(name), text)


def _texts(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{old}={new}" for old, new in value.items()]
    if isinstance(value, str) or not isinstance(value, Sequence):
        return [nearby(str(value)) if name == "labels" else str(value)]
    if name in _LENGTHS:
        return ["x".join(map(str, value))]
    if name == "exclude" and value:
        return [",".join(map(str, value))]
    return list(map(str, value))
