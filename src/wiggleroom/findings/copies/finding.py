"""Copies: groups of identical samples and of near copies, what is said of them, and the rules that drop them."""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.findings.copies.confirming import confirmed, identical_inputs
from wiggleroom.findings.copies.nominating import Search, close_pairs, groups_of_copies
from wiggleroom.findings.neighbors import identical_groups, images_of, neighbor_lists
from wiggleroom.geometry.duplicates import conflicting, duplicate_groups
from wiggleroom.geometry.neighbors.lists import NeighborLists
from wiggleroom.results.schema import Section

_SHOWN_CONFLICTS = 24
_SHOWN_GROUPS = 12
_SHOWN_MEMBERS = 6


class Duplicates(Section):
    place = "duplicates"
    groups: Annotated[int, "Groups of samples with identical inputs."]
    samples: Annotated[int, "The samples in them."]
    conflicting_groups: Annotated[int, "Groups with more than one label."]
    conflicting_samples: Annotated[int, "The samples in those."]
    indistinct_samples: Annotated[
        int, "Samples that have the features of a different sample with another label. Their labels may well be right."
    ] = 0


def equal_features(audit: Audit) -> Array:
    """For each sample the position of the first with the same features, which may be itself."""
    return audit.shared("equal features", lambda: duplicate_groups(audit.data.features.values))


def indistinct(audit: Audit, groups: Array) -> Array:
    """Which samples share their features with another label, though not all in one of these `groups` of copies."""
    equal = equal_features(audit)
    return np.asarray(conflicting(equal, audit.data.labels) & conflicting(equal, groups))


def _compute_duplicates(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    groups = identical_inputs([data], data.features.values, runner)
    repeated = np.bincount(groups)[groups] > 1
    conflict = conflicting(groups, data.labels)
    columns = Columns(data)
    columns.add_groups("duplicate_of", groups)
    columns.add("conflict", conflict, "boolean")
    record = Duplicates(
        groups=len(np.unique(groups[repeated])),
        samples=int(repeated.sum()),
        conflicting_groups=len(np.unique(groups[conflict])),
        conflicting_samples=int(conflict.sum()),
        indistinct_samples=int(np.sum(indistinct(audit, groups) & ~conflict)),
    )
    shown = [row for pair in conflict_examples(data.table.join(columns.frame)) for row in pair]
    return Output(sections=[record], columns=columns, shown_rows=shown)


DUPLICATES_PART = Part(
    name="duplicates",
    compute=_compute_duplicates,
    sections=(Duplicates,),
    columns={"duplicate_of": "Int64", "conflict": "boolean"},
    selectable=False,
    revision=1,
    joins=lambda _: True,
)


class NearDuplicates(Section):
    place = "near_duplicates"
    groups: Annotated[int, "Groups of copies, identical or not."]
    samples: Annotated[int, "The samples in them."]
    conflicting_groups: Annotated[int, "Groups with more than one label."]


def copy_groups(audit: Audit) -> Array:
    """For each sample the position of the first in its group of copies, which may be itself."""
    first = audit.positions("near_duplicate_of")
    return np.where(first < 0, np.arange(len(first)), first)


def shown_groups(samples: pd.DataFrame) -> list[list[int]]:
    """The rows of some groups: first those with more than one label, then those that are not just repeats."""
    grouped = samples[samples["near_duplicate_of"].notna()]
    # Within a group, samples that bring another label or another look come before the rest.
    members = grouped.assign(
        label_seen=grouped.duplicated(["near_duplicate_of", "label"]),
        look_seen=grouped["duplicate_of"].fillna(grouped["index"]).duplicated(),
    ).sort_values(["label_seen", "look_seen"], kind="stable")
    by_group = members.groupby("near_duplicate_of")
    kinds = by_group.size().to_numpy()[:, None] - by_group[["label_seen", "look_seen"]].sum()
    chosen = (kinds == 1).sort_values(["label_seen", "look_seen"], kind="stable").index[:_SHOWN_GROUPS]
    return [sorted(by_group.get_group(first)["index"].head(_SHOWN_MEMBERS).tolist()) for first in chosen]


def _compute_copies(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    identical = identical_groups(audit)
    distinct = np.unique(identical)
    lists = NeighborLists(*(array[distinct] for array in neighbor_lists(audit)))
    search = Search(data.features.values, data.labels, images_of(data), distinct, distinct)
    groups = groups_of_copies(confirmed(close_pairs(search, lists, runner), [data], runner), identical)
    grouped = np.bincount(groups)[groups] > 1
    columns = Columns(data)
    columns.add_groups("near_duplicate_of", groups)
    record = NearDuplicates(
        groups=len(np.unique(groups[grouped])),
        samples=int(grouped.sum()),
        conflicting_groups=len(np.unique(groups[conflicting(groups, data.labels)])),
    )
    shown = shown_groups(audit.result.samples.assign(near_duplicate_of=columns.frame["near_duplicate_of"]))
    return Output(sections=[record], columns=columns, shown_rows=[row for group in shown for row in group])


COPIES_PART = Part(
    name="copies",
    compute=_compute_copies,
    sections=(NearDuplicates,),
    columns={"near_duplicate_of": "Int64"},
    needs=("neighbors", "duplicates"),
    joins=lambda audit: "copies" in audit.result.entries,  # It must be mended along with the duplicates.
    revision=1,
)


def in_conflict(samples: pd.DataFrame) -> pd.Series[bool]:
    return samples["conflict"].fillna(False).astype(bool)


def conflicting_duplicates(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[in_conflict(samples)].sort_values("duplicate_of", kind="stable")


def conflict_examples(samples: pd.DataFrame) -> list[tuple[int, int]]:
    """For the first groups of conflicting duplicates, two rows whose labels differ."""
    one_of_each_label = conflicting_duplicates(samples).drop_duplicates(["duplicate_of", "label"])
    rows = one_of_each_label.groupby("duplicate_of").head(2)["index"].tolist()[: 2 * _SHOWN_CONFLICTS]
    return list(zip(rows[::2], rows[1::2], strict=True))
