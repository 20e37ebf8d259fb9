"""Identical samples, and whether their labels agree."""

from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.suspects import conflict_examples
from wiggleroom.geometry.duplicates import conflicting, duplicate_groups
from wiggleroom.results.schema.section import Section


class Duplicates(Section):
    place = "duplicates"
    groups: Annotated[int, "Groups of identical samples."]
    samples: Annotated[int, "The samples in them."]
    conflicting_groups: Annotated[int, "Groups with more than one label."]
    conflicting_samples: Annotated[int, "The samples in those."]


def _compute(audit: Audit, _: Runner) -> Output:
    data = audit.data
    groups = duplicate_groups(data.features.values)
    repeated = np.bincount(groups)[groups] > 1
    conflict = conflicting(groups, data.labels)
    columns = Columns(data)
    columns.add_rows("duplicate_of", np.where(repeated, groups, -1))
    columns.add("conflict", conflict, "boolean")
    record = Duplicates(
        groups=len(np.unique(groups[repeated])),
        samples=int(repeated.sum()),
        conflicting_groups=len(np.unique(groups[conflict])),
        conflicting_samples=int(conflict.sum()),
    )
    shown = [row for pair in conflict_examples(data.table.join(columns.frame)) for row in pair]
    return Output(sections=[record], columns=columns, shown_rows=shown)


PART = Part(
    name="duplicates",
    compute=_compute,
    sections=(Duplicates,),
    columns={"duplicate_of": "Int64", "conflict": "boolean"},
    selectable=False,
    joins=lambda _: True,
)
