"""Each sample's distance to the local convex hulls of other classes, and the critical pairs."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from pydantic import Field

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.data.labelled import LabelledData, is_image_shape
from wiggleroom.display.blocks import Card, Item
from wiggleroom.display.cards import SampleCards
from wiggleroom.display.drawing import picture_address
from wiggleroom.display.wording import number
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.geometry.hull.pairs import Pairs
from wiggleroom.geometry.l2.euclidean import L2Result
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.critical import CriticalPoints
from wiggleroom.results.previews import PREVIEWS, SHOWN, thumbnails
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary, Section
from wiggleroom.robustness.separation import L2

_FEW_FEATURES = 32


class Hull(Section):
    place = "hull"
    neighbors: Annotated[int | str, "k: how many nearest samples span a hull, or all."]
    min_distance: Annotated[float, "R*: the least distance from a sample to another class's hull."]
    sample: Annotated[int, "That sample's row."]
    hull_class: Annotated[str, "That hull's class.", Field(alias="class")]
    lower_bound: Annotated[float, "A proved lower bound on R*."]
    robust_radius: Annotated[float, "R*/2."]
    median_distance: Annotated[float, "The median distance of a sample to its nearest hull."]
    inside_share: Annotated[float, "The share of samples inside another class's hull."]
    local_critical: Annotated[int, "(sample, class) pairs with r' < r/2."]
    global_critical: Annotated[int, "Pairs with r' < R/2."]
    unconverged: Annotated[int, "Pairs whose two bounds do not agree."]


def neighbors_of(audit: Audit) -> int | str:
    return audit.settings.neighbors or audit.data.features.count


def search_k(neighbors: int | str, data: LabelledData) -> int:
    return min(neighbors, len(data)) if isinstance(neighbors, int) else len(data)


def summarise(found: L2Result, neighbors: int | str, data: LabelledData) -> Hull:
    pairs = found.pairs
    distances = found.hull[found.other.neighbor >= 0]
    least = pairs.first_nearest(found.hull)[distances.argmin()]
    return Hull(
        neighbors=neighbors,
        min_distance=distances.min(),
        sample=int(data.rows[pairs.sample[least]]),
        hull_class=data.classes[pairs.hull_class[least]],
        lower_bound=pairs.lower_bound.min(),
        robust_radius=distances.min() / 2,
        median_distance=float(np.median(distances)),
        inside_share=np.mean(distances == 0),
        local_critical=int(pairs.locally_critical().sum()),
        global_critical=int(pairs.closer_than(found.other.distance.min() / 2).sum()),
        unconverged=int(pairs.unconverged().sum()),
    )


def critical_points(result: Result, kind: str) -> CriticalPoints:
    if "hull" not in result.entries:
        raise InputError("This audit has no hull part, so it has no critical points. Audit with --only hull.")
    pairs = Pairs(**result.arrays("hull"))
    if kind not in ("local", "global", "nearest") and not (kind == "all" and result.entries["hull"].extent):
        raise InputError(f"The kind is 'local', 'global', 'nearest' or, after --all-pairs, 'all'; not {kind!r}.")
    return _points(pairs, kind, result.samples["hull_distance"].to_numpy(), result)


def _points(pairs: Pairs, kind: str, nearest_hull: Array, result: Result) -> CriticalPoints:
    """Both `pairs` and `nearest_hull` go by input rows."""
    if kind == "local":
        pairs = pairs.take(np.flatnonzero(pairs.locally_critical()))
    elif kind == "global":
        pairs = pairs.take(np.flatnonzero(pairs.closer_than(result[L2].min_distance / 2)))
    elif kind == "nearest":
        pairs = pairs.take(pairs.first_nearest(nearest_hull))
    data = result[DataSummary]
    labels = result.samples["label"].to_numpy(object)
    return CriticalPoints(pairs, labels, np.array(list(data.class_sizes), object), data.shape, lambda: result.data)


def _compute(audit: Audit, _: Runner) -> Output:
    data = audit.data
    found = audit.l2_search()
    record = summarise(found, neighbors_of(audit), data)
    nearest_class = found.pairs.hull_class[found.pairs.first_nearest(found.hull)]
    columns = Columns(data)
    columns.add("hull_distance", found.hull)
    columns.add("hull_class", np.array(data.classes, object)[nearest_class], "string")
    pairs = found.pairs._replace(
        sample=data.rows[found.pairs.sample],
        neighbor=data.rows[found.pairs.neighbor],
        vertices=data.rows[found.pairs.vertices].astype(found.pairs.vertices.dtype),
    )
    previews, rows = _previews(pairs, columns.frame["hull_distance"].to_numpy(), audit)
    notes = []
    if record.unconverged:
        notes.append(
            f"{counted(record.unconverged, 'pair')} did not converge. Such a hull distance is an upper bound; "
            "hull.npz has both bounds."
        )
    arrays = {"hull": pairs._asdict(), PREVIEWS: previews}
    return Output(sections=[record], columns=columns, arrays=arrays, notes=notes, shown_rows=rows)


def _previews(pairs: Pairs, nearest_hull: Array, audit: Audit) -> tuple[Arrays, list[int]]:
    """The most telling pairs of each kind, their projections, and the rows that they involve."""
    previews: Arrays = {}
    rows: list[int] = []
    for kind in ("nearest", "local", "global"):
        points = _points(pairs, kind, nearest_hull, audit.result)
        closeness = points.distances / points.neighbor_distances if kind == "local" else points.distances
        chosen = np.argsort(closeness, kind="stable")[:SHOWN]
        previews[f"{kind}_pairs"] = chosen
        if is_image_shape(audit.data.features.shape):
            previews[f"{kind}_projections"] = thumbnails(points[chosen], audit.data)
        rows += [*points.samples[chosen], *points.neighbors[chosen]]
    return previews, rows


def _warnings(audit: Audit) -> list[str]:
    features = audit.data.features.count
    largest_class = np.bincount(audit.data.labels).max()
    if features >= _FEW_FEATURES or search_k(neighbors_of(audit), audit.data) > min(features, largest_class - 1):
        return []
    return [
        f"With only {counted(features, 'feature')}, hulls of k = {neighbors_of(audit)} neighbours enclose "
        f"nothing and overstate the room. Try a larger --neighbors, such as {max(_FEW_FEATURES, 4 * features)}."
    ]


PART = Part(
    name="hull",
    compute=_compute,
    sections=(Hull,),
    columns={"hull_distance": "float64", "hull_class": "string"},
    needs=("l2",),
    settings=lambda audit: {"neighbors": neighbors_of(audit)},
    extent=lambda audit: int(audit.settings.all_pairs),
    l2_request=lambda audit: Request(search_k(neighbors_of(audit), audit.data), audit.settings.all_pairs),
    warnings=_warnings,
)


def hull_cards(result: Result, cards: SampleCards, kind: str) -> list[Card]:
    points = critical_points(result, kind)
    pictures = cards.previews.arrays.get(f"{kind}_projections")
    found = []
    for place, pair in enumerate(cards.previews.arrays.get(f"{kind}_pairs", ())):
        mixed, _ = points.weights(pair)
        image = None if pictures is None else picture_address(pictures[place])
        items = [
            cards.item("sample", points.samples[pair]),
            Item("projection", cards.called(points.hull_classes[pair]), f"a mix of {len(mixed)}", image),
            cards.item("neighbour", points.neighbors[pair]),
        ]
        caption = f"r' = {number(points.distances[pair])}, r = {number(points.neighbor_distances[pair])}"
        found.append(Card(items, caption))
    return found
