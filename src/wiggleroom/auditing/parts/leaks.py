"""Held-out samples that the training set has too, or nearly so."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.auditing.stacking import held_out_nearest, stacked
from wiggleroom.geometry.duplicates import duplicate_groups
from wiggleroom.results.schema.section import Section

_SHOWN = 12
_NEAR_LEAK = 0.2  # of the median distance between a training sample and the nearest of its class


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are nearly identical to one."]
    near_leak_distance: Annotated[float, "Whatever is nearer than this in L2 counts as a near leak."]


def shown_leaks(against: pd.DataFrame) -> list[tuple[int, int]]:
    """The held-out row and the training row of some leaks, worst first."""
    leaks = against[against["leak"].notna()].sort_values("leak_score", ascending=False, kind="stable").head(_SHOWN)
    return list(zip(leaks["index"].tolist(), leaks["leak_of"].tolist(), strict=True))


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
    own = held_out_nearest(audit, "own_l2")
    columns.add("leak_score", np.where(exact, 1, threshold / (threshold + distance + np.finfo(float).tiny)))
    columns.add_rows("leak_of", np.where(own.distance < other, own.neighbor, held_out_nearest(audit, "l2").neighbor))
    record = Leaks(
        exact_leaks=int(exact.sum()),
        conflicting_leaks=int(np.sum(other == 0)),
        near_leaks=int(near.sum()),
        near_leak_distance=threshold,
    )
    shown = shown_leaks(both.held_out.table.join(columns.frame))
    return Output(
        sections=[record],
        held_out_columns=columns,
        shown_rows=[training for _, training in shown],
        shown_held_out_rows=[held for held, _ in shown],
    )


PART = Part(
    name="leaks",
    compute=_compute,
    sections=(Leaks,),
    selectable=False,
    joins=lambda audit: audit.held_out is not None,
    needs=("against", "own_l2"),
    extent=lambda _: 1,  # Format 1 had no scores.
)
