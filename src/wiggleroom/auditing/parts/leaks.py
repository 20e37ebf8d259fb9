"""Held-out samples that the training set has too, or nearly so."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts.neighbors import LIST_LENGTH, images_of
from wiggleroom.auditing.rates import product_seconds
from wiggleroom.auditing.stacking import Stacked, held_out_nearest, stacked
from wiggleroom.geometry.duplicates import duplicate_groups
from wiggleroom.geometry.neighbors.lists import nearest_lists, products_needed
from wiggleroom.quality.closeness import Search, close_pairs
from wiggleroom.quality.images import Images
from wiggleroom.results.schema.section import Section

_SHOWN = 12
_NEAR_LEAK = 0.2  # of the median distance between a training sample and the nearest of its class


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are copies of one."]
    near_leak_distance: Annotated[float, "Whatever is nearer than this in L2 counts as a near leak."]


def shown_leaks(against: pd.DataFrame) -> list[tuple[int, int]]:
    """The held-out row and the training row of some leaks, worst first."""
    leaks = against[against["leak"].notna()].sort_values("leak_score", ascending=False, kind="stable").head(_SHOWN)
    return list(zip(leaks["index"].tolist(), leaks["leak_of"].tolist(), strict=True))


def _stacked_images(both: Stacked) -> Images | None:
    training, held = images_of(both.data), images_of(both.held_out)
    if training is None or held is None:
        return None
    if training.embedded:
        return Images(np.concatenate([training.pixels, held.pixels]), embedded=True)
    return Images(both.values.reshape(-1, *training.pixels.shape[1:]), embedded=False)


def _likeliest_originals(both: Stacked, identical: Array, runner: Runner) -> tuple[Array, Array]:
    """For each held-out sample the position of a training sample, and the remoteness of that pair; inf for none."""
    count = len(both.data)
    members = np.unique(identical[:count])
    queries = np.arange(count, len(both.values))
    lists = nearest_lists(both.values, members, queries, LIST_LENGTH, runner.step("lists", "Leaks"))
    labels = np.concatenate([both.data.labels, np.full(len(queries), -1)])
    pairs = close_pairs(Search(both.values, labels, _stacked_images(both), members, queries), lists, runner)
    held, best = np.unique(pairs.positions[:, 0] - count, return_index=True)
    originals = np.zeros(len(queries), np.int64)
    remoteness = np.full(len(queries), np.inf)
    originals[held] = pairs.positions[best, 1]
    remoteness[held] = pairs.remoteness[best]
    return originals, remoteness


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)
    count = len(both.data)
    own, other = held_out_nearest(audit, "own_l2"), held_out_nearest(audit, "l2")
    distance = np.minimum(own.distance, other.distance)
    nearest = np.where(own.distance < other.distance, own.neighbor, other.neighbor)
    within_class = audit.nearest("own_l2").distance
    apart = within_class[np.isfinite(within_class) & (within_class > 0)]
    threshold = _NEAR_LEAK * float(np.median(apart)) if len(apart) else 0.0
    with np.errstate(over="ignore"):
        by_distance = distance / threshold if threshold else np.full(len(distance), np.inf)

    identical = duplicate_groups(both.values)
    exact = identical[count:] < count
    originals, remoteness = _likeliest_originals(both, identical, runner)
    originals = np.where(exact | (by_distance <= remoteness), nearest, originals)
    remoteness = np.where(exact, 0, np.minimum(by_distance, remoteness))
    near = ~exact & (remoteness < 1)

    columns = both.columns()
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    columns.add("leak_score", 1 / (1 + remoteness))
    columns.add_rows("leak_of", originals)
    record = Leaks(
        exact_leaks=int(exact.sum()),
        conflicting_leaks=int(np.sum(other.distance == 0)),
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


def _cost(audit: Audit) -> Cost:
    assert audit.held_out is not None
    data = audit.data
    searches = 1 if images_of(data) is None else 2
    products = searches * products_needed(len(data), len(audit.held_out), data.features.count)
    return Cost(product_seconds(products), 2000 * (len(data) + len(audit.held_out)))


PART = Part(
    name="leaks",
    compute=_compute,
    sections=(Leaks,),
    selectable=False,
    joins=lambda audit: audit.held_out is not None,
    needs=("against", "own_l2"),
    extent=lambda _: 1,  # Format 1 had no scores.
    cost=_cost,
)
