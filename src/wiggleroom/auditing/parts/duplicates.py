"""Samples with identical inputs, whether their labels agree, and different ones that the features cannot tell apart."""

from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.confirming import identical_inputs
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.suspects import conflict_examples
from wiggleroom.geometry.duplicates import conflicting, duplicate_groups
from wiggleroom.results.schema.section import Section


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


def _compute(audit: Audit, runner: Runner) -> Output:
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


PART = Part(
    name="duplicates",
    compute=_compute,
    sections=(Duplicates,),
    columns={"duplicate_of": "Int64", "conflict": "boolean"},
    selectable=False,
    revision=1,
    joins=lambda _: True,
)
