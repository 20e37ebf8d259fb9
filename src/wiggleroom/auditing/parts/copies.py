"""Groups of samples that are copies of each other, identical or not."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.columns import Columns
from wiggleroom.auditing.confirming import confirmed
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts.neighbors import identical_groups, images_of, neighbor_lists
from wiggleroom.auditing.rates import product_seconds, step_seconds
from wiggleroom.geometry.duplicates import conflicting
from wiggleroom.geometry.neighbors.lists import NeighborLists, products_needed
from wiggleroom.quality.closeness import Search, close_pairs
from wiggleroom.quality.copies import groups_of_copies
from wiggleroom.quality.signatures import SIGNATURE_LENGTH
from wiggleroom.results.schema.section import Section

_SHOWN_GROUPS = 12
_SHOWN_MEMBERS = 6
_STEPS_PER_PHOTO = 150_000  # for signatures and crops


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


def _compute(audit: Audit, runner: Runner) -> Output:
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


def _cost(audit: Audit) -> Cost:
    count = len(audit.data)
    images = images_of(audit.data)
    if images is None:
        return Cost(0, 1000 * count)
    seconds = product_seconds(products_needed(count, count, SIGNATURE_LENGTH))
    return Cost(seconds + step_seconds(images.embedded * _STEPS_PER_PHOTO * count), 2000 * count)


PART = Part(
    name="copies",
    compute=_compute,
    sections=(NearDuplicates,),
    columns={"near_duplicate_of": "Int64"},
    needs=("neighbors", "duplicates"),
    joins=lambda audit: "copies" in audit.result.entries,  # It must be mended along with the duplicates.
    revision=1,
    cost=_cost,
)
