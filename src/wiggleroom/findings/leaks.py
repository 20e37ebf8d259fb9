"""Held-out samples that the training set has too, or nearly so."""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.engine.part import Audit, Output, Part, Stacked, held_out_nearest, stacked
from wiggleroom.findings.copies.confirming import confirmed, identical_inputs
from wiggleroom.findings.copies.nominating import Pairs, Search, close_pairs
from wiggleroom.findings.neighbors import LIST_LENGTH, Images, images_of
from wiggleroom.geometry.neighbors.lists import nearest_lists
from wiggleroom.results.schema import Section

_SHOWN = 12
_NEAR_LEAK = 0.2  # of the median distance between a training sample and the nearest of its class


class Leaks(Section):
    place = "against"
    exact_leaks: Annotated[int, "Held-out samples that are identical to a training sample."]
    conflicting_leaks: Annotated[int, "Those whose label differs from that sample's."]
    near_leaks: Annotated[int, "Further ones that are copies of one."]
    near_leak_distance: Annotated[float, "Whatever is nearer in L2 is a near leak, if the inputs bear it out."]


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


def _nearest_pairs(audit: Audit, count: int) -> tuple[Pairs, float]:
    """Each held-out sample with its nearest training sample, and the distance under which that is a leak."""
    own, other = held_out_nearest(audit, "own_l2"), held_out_nearest(audit, "l2")
    distance = np.minimum(own.distance, other.distance)
    nearest = np.where(own.distance < other.distance, own.neighbor, other.neighbor)
    within_class = audit.nearest("own_l2").distance
    apart = within_class[np.isfinite(within_class) & (within_class > 0)]
    threshold = _NEAR_LEAK * float(np.median(apart)) if len(apart) else 0.0
    with np.errstate(over="ignore"):
        remoteness = distance / threshold if threshold else np.full(len(distance), np.inf)
    return Pairs(np.column_stack([count + np.arange(len(nearest)), nearest]), remoteness), threshold


def _likeliest_originals(both: Stacked, identical: Array, nearest: Pairs, runner: Runner) -> tuple[Array, Array]:
    """For each held-out sample the position of a training sample, and the remoteness of that pair."""
    count = len(both.data)
    members = np.unique(identical[:count])
    queries = np.arange(count, len(both.values))
    lists = nearest_lists(both.values, members, queries, LIST_LENGTH, runner.step("lists", "Leaks"))
    labels = np.concatenate([both.data.labels, np.full(len(queries), -1)])
    close = close_pairs(Search(both.values, labels, _stacked_images(both), members, queries), lists, runner)
    positions, remoteness = (np.concatenate(arrays) for arrays in zip(nearest, close, strict=True))
    remoteness[identical[positions[:, 0]] < count] = np.inf  # An exact leak needs no confirming.
    pairs = confirmed(Pairs(positions, remoteness), [both.data, both.held_out], runner)
    best = np.unique(pairs.positions[:, 0], return_index=True)[1]
    return pairs.positions[best, 1], pairs.remoteness[best]


def _twins(both: Stacked, identical: Array) -> tuple[Array, Array]:
    """For exact leaks: an identical training sample, with another label if there is one, and whether there is."""
    labels, count = both.data.labels, len(both.data)
    first = np.minimum(identical[count:], count - 1)
    dissenting = np.flatnonzero(labels != labels[identical[:count]])[::-1]
    second = np.arange(count)
    second[identical[dissenting]] = dissenting
    theirs = both.held_out.labels_among(both.data.classes)
    twins = np.where(labels[first] == theirs, second[first], first)
    return twins, labels[twins] != theirs


def _compute(audit: Audit, runner: Runner) -> Output:
    both = stacked(audit)
    count = len(both.data)
    identical = identical_inputs([both.data, both.held_out], both.values, runner)
    exact = identical[count:] < count
    nearest, threshold = _nearest_pairs(audit, count)
    originals, remoteness = _likeliest_originals(both, identical, nearest, runner)
    twins, conflicts = _twins(both, identical)
    near = ~exact & (remoteness < 1)

    columns = both.columns()
    columns.add("leak", np.array([None, "near", "exact"])[2 * exact + near], "string")
    columns.add("leak_score", 1 / (1 + np.where(exact, 0, remoteness)))
    columns.add_rows("leak_of", np.where(exact, twins, originals))
    record = Leaks(
        exact_leaks=int(exact.sum()),
        conflicting_leaks=int(np.sum(exact & conflicts)),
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
    revision=1,
)
