"""Which entries a folder keeps when a result is saved into it: all finished work, from both sides."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Json
from wiggleroom.results.contents import Contents
from wiggleroom.results.data_sets import DATA, HELD_OUT
from wiggleroom.results.entry import Entry
from wiggleroom.results.manifest import Listing
from wiggleroom.results.result import Result

_REMEDY = "Use --overwrite, or another --out."


def check_settings(name: str, stored: Json, wanted: Json, where: Path) -> None:
    """Refuse to put other data, or a part with other settings, in the place of finished work."""
    differing = [key for key in stored if key in wanted and stored[key] != wanted[key]]
    if not differing:
        return
    if name == DATA:
        raise InputError(f"{where} holds the result of other data. {_REMEDY}")
    if name == HELD_OUT:
        raise InputError(f"{where} holds the result for another held-out set. {_REMEDY}")
    key = differing[0]
    raise InputError(f"{where} holds the part {name} with {key} {stored[key]}, not {wanted[key]}. {_REMEDY}")


def check_same_data(result: Result, listings: Mapping[str, Listing], where: Path) -> None:
    for name in (DATA, HELD_OUT):
        if name in listings and name in result.entries:
            check_settings(name, listings[name].settings, result.entries[name].settings, where)


def merged(result: Result, contents: Contents, where: Path) -> dict[str, Entry]:
    check_same_data(result, contents.manifest.entries, where)
    entries = dict(result.entries)
    for name, listing in contents.manifest.entries.items():
        ours = entries.get(name)
        if ours is not None and is_same(ours, listing):
            continue
        theirs = contents.entry(name)
        if theirs is None:
            continue
        if ours is not None:
            check_settings(name, theirs.settings, ours.settings, where)
        if ours is None or _rank(theirs) > _rank(ours):
            if ours is not None and name in result.unsaved and not ours.repeatable and ours.summary != theirs.summary:
                kind, _, title = name.partition("/")
                raise InputError(f"{where} has since been given another {kind} named {title!r}. {_REMEDY}")
            entries[name] = theirs
    in_folder_order = {name: entries[name] for name in contents.manifest.entries if name in entries}
    return in_folder_order | entries


def _rank(entry: Entry) -> tuple[int, int, int]:
    return entry.extent, entry.revision, entry.made


def is_same(entry: Entry, listing: Listing) -> bool:
    """Entries of format 1 have no time, so what they say is compared too."""
    return (entry.made, entry.settings, entry.summary) == (listing.made, listing.settings, listing.summary)
