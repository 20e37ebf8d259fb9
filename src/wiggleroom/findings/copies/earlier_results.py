"""The copies and leaks of a result whose audit took equal or near features for proof, held against the inputs."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.data.identity import identical_among, may_merge_samples
from wiggleroom.data.labelled import LabelledData, Numbers
from wiggleroom.engine.part import Columns, positions_in
from wiggleroom.findings.copies.confirming import are_copies
from wiggleroom.findings.copies.nominating import Pairs, groups_of_copies
from wiggleroom.geometry.duplicates import conflicting
from wiggleroom.results.entry import Entry
from wiggleroom.results.result import Result

_HOLDERS = {"samples": ("duplicates", "copies"), "against": ("leaks",)}  # the entries that find what a table says
_MOST_COMPARED = 17  # members of a group: a sample and its list of neighbours


def with_confirmed_groups(result: Result, runner: Runner) -> Result:
    """A view of the result that is not for saving. One whose audit looked at the inputs is returned as it is."""
    is_confirmed = all(result.entries[name].revision for name in _HOLDERS["samples"] if name in result.entries)
    if is_confirmed or result.samples.filter(["duplicate_of", "near_duplicate_of"]).isna().all(axis=None):
        return result
    return _view(result, "samples", _groups(result.samples, _with_inputs(result.data), runner))


def with_confirmed_leaks(result: Result, pairs: pd.DataFrame, runner: Runner) -> Result:
    """The same for its leaks. `pairs` have the training `row` of each `held_out` one."""
    if result.entries["leaks"].revision or pairs.empty:
        return result
    assert result.held_out is not None
    sets = _with_inputs(result.data), _with_inputs(result.held_out)
    return _view(result, "against", _leaks(result.table("against"), pairs, *sets, runner))


def _view(result: Result, table: str, columns: pd.DataFrame) -> Result:
    """It is confirmed only once, however many kinds ask."""
    entries = {
        name: replace(entry, revision=1) if name in _HOLDERS[table] else entry for name, entry in result.entries.items()
    }
    view = Result(entries | {f"confirmed {table}": Entry(tables={table: columns})}, result.format_version)
    view.sets, view.folder = result.sets, result.folder
    return view


def _with_inputs(data: LabelledData) -> LabelledData:
    """The digests that are stored with embeddings will do, unless they cover only one of a table's texts."""
    if data.embedded is None:
        is_lacking = data.as_given is None and may_merge_samples(data.transform)
    else:
        is_lacking = bool(data.transform.options.get("text_column"))
    if is_lacking and isinstance(data.inputs, Numbers):
        raise InputError(
            "This audit found its copies by their features alone, and the samples themselves are not at hand to "
            "confirm them. Give the audited data with --data, or audit it again."
        )
    return data


def _first_of(column: pd.Series[int], data: LabelledData) -> Array:
    first = positions_in(column, data, data)
    return np.where(first < 0, np.arange(len(first)), first)


def _groups(samples: pd.DataFrame, data: LabelledData, runner: Runner) -> pd.DataFrame:
    identical = identical_among([data], _first_of(samples["duplicate_of"], data), runner.progress)
    columns = Columns(data)
    columns.add_groups("duplicate_of", identical)
    columns.add("conflict", conflicting(identical, data.labels), "boolean")
    if "near_duplicate_of" in samples:
        distinct = np.unique(identical)
        members = pd.Series(distinct).groupby(_first_of(samples["near_duplicate_of"], data)[distinct])
        tried = [pair for _, group in members for pair in combinations(group.head(_MOST_COMPARED), 2)]
        pairs = np.array(tried, np.int64).reshape(-1, 2)
        pairs = pairs[are_copies(pairs, [data], runner)]
        columns.add_groups("near_duplicate_of", groups_of_copies(Pairs(pairs, np.zeros(len(pairs))), identical))
    return columns.frame


def _leaks(
    against: pd.DataFrame, pairs: pd.DataFrame, data: LabelledData, held_out: LabelledData, runner: Runner
) -> pd.DataFrame:
    originals = positions_in(pairs.set_index("held_out")["row"].astype("Int64").reindex(against.index), held_out, data)
    claimed = against["leak"].fillna("").to_numpy(object)[held_out.rows]
    count = len(data)
    alike = np.arange(count + len(held_out))
    alike[count:] = np.where(claimed == "exact", originals, alike[count:])
    exact = identical_among([data, held_out], alike, runner.progress)[count:] < count
    near = (claimed != "") & ~exact
    near[near] = are_copies(np.column_stack([originals, np.arange(count, len(alike))])[near], [data, held_out], runner)
    columns = Columns(held_out, data)
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    return columns.frame
