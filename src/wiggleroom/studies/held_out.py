"""The set that a study tests on."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom.data.held_out import read_held_out
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.reading import NoSplitError
from wiggleroom.results.result import Result


class HeldOut(NamedTuple):
    data: LabelledData
    origin: str  # in words


def held_out_set(result: Result) -> HeldOut:
    if result.held_out is not None:
        return HeldOut(result.held_out, "the audit's held-out set")
    source = result.data.source
    if source is not None and not source.options.get("labels"):
        asked = None if result.data.transform.split else "test"  # A source without splits is then not read again.
        with suppress(NoSplitError):
            data = read_held_out(source.location, result.data, result.sets.reading, split=asked)
            return HeldOut(data, f"the source's {data.transform.split} split")
    raise InputError(
        "A study needs a test set, and the audit has none, nor its source a test split. Audit with --against DATA."
    )
