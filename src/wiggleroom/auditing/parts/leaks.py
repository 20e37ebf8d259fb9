"""Held-out samples that the training set has too, or nearly so."""

from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.stacking import held_out_nearest, stacked
from wiggleroom.geometry.duplicates import duplicate_groups
from wiggleroom.results.previews import closest_leaks
from wiggleroom.results.schema.section import Section

_NEAR_LEAK = 0.2  # of the median distance between a training sample and the nearest of its class


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are nearly identical to one."]
    near_leak_distance: Annotated[float, "Whatever is nearer than this in L2 counts as a near leak."]


def _compute(audit: Audit, _: Runner) -> Output:
    both = stacked(audit)
    other = held_out_nearest(audit, "l2").distance
    distance = np.minimum(held_out_nearest(audit, "own_l2").distance, other)
    within_class = audit.nearest("own_l2").distance
    apart = within_class[np.isfinite(within_class) & (within_class > 0)]
    threshold = _NEAR_LEAK * float(np.median(apart)) if len(apart) else 0.0
    exact = duplicate_groups(both.values)[len(both.data) :] < len(both.data)
    near = ~exact & (distance < threshold)
    columns = both.columns()
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    record = Leaks(
        exact_leaks=int(exact.sum()),
        conflicting_leaks=int(np.sum(other == 0)),
        near_leaks=int(near.sum()),
        near_leak_distance=threshold,
    )
    shown = closest_leaks(audit.result.table("against").assign(leak=columns.frame["leak"]))
    return Output(
        sections=[record], held_out_columns=columns, shown_rows=shown["twin"], shown_held_out_rows=shown["index"]
    )


PART = Part(
    name="leaks",
    compute=_compute,
    sections=(Leaks,),
    selectable=False,
    joins=lambda audit: audit.held_out is not None,
    needs=("against", "own_l2"),
)
