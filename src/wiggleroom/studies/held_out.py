"""The set that a study tests on."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.loading import read_held_out
from wiggleroom.data.reading import NoSplitError
from wiggleroom.results.result import Result


class HeldOut(NamedTuple):
    data: LabelledData
    origin: str  # in words


def held_out_set(result: Result) -> HeldOut:
    if result.held_out is not None:
        return HeldOut(result.held_out, "the audit's held-out set")
    source = result.data.source
    if source is not None and source.options.get("split") != "test" and not source.options.get("labels"):
        with suppress(NoSplitError):
            split = read_held_out(source.location, result.data.transform, result.sets.reading, split="test")
            return HeldOut(split, "the source's test split")
    raise InputError(
        "A study needs a test set, and the audit has none, nor its source a test split. Audit with --against DATA."
    )
