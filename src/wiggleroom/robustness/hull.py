"""Each sample's distance to the local convex hulls of other classes, and the critical pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.notes import Note, note
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.data.labelled import LabelledData, is_image_shape
from wiggleroom.display.blocks import Block, Card, Cards, Chapter, Figures, Item, Text
from wiggleroom.display.cards import SampleCards, first_and_folded
from wiggleroom.display.drawing import (
    GREY,
    MOST_MAPPED,
    canvas,
    class_map,
    density,
    in_percent,
    leave_out,
    legend,
    picture_address,
)
from wiggleroom.display.wording import Statement, number, percent, sample_named, told_apart
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.engine.topic import Topic
from wiggleroom.geometry.hull.pairs import Pairs
from wiggleroom.geometry.l2.euclidean import L2Result
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.critical import CriticalPoints
from wiggleroom.results.previews import PREVIEWS, SHOWN, thumbnails
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary, Section
from wiggleroom.robustness.separation import L2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEW_FEATURES = 32
_MOST_CARDS = 3
_MOST_CURVES = 10
_LEAST_DRAWN_RATIO = 1.05
_MOST_LETTERS = 24
_QUANTILES = np.linspace(0, 1, 201)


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
        text = f"{counted(record.unconverged, 'pair')} did not converge. Such a hull distance is an upper bound; "
        notes.append(note("unconverged", f"{text}hull.npz has both bounds.", pairs=record.unconverged))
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


def _warnings(audit: Audit) -> list[Note]:
    features = audit.data.features.count
    largest_class = np.bincount(audit.data.labels).max()
    if features >= _FEW_FEATURES or search_k(neighbors_of(audit), audit.data) > min(features, largest_class - 1):
        return []
    text = (
        f"With only {counted(features, 'feature')}, hulls of k = {neighbors_of(audit)} neighbours enclose "
        f"nothing and overstate the room. Try a larger --neighbors, such as {max(_FEW_FEATURES, 4 * features)}."
    )
    return [note("few features", text, features=features)]


def _cards(result: Result, cards: SampleCards, kind: str) -> list[Card]:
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


def _statements(result: Result) -> Iterator[Statement]:
    hull = result.find(Hull)
    if hull is None:
        return
    name = result[DataSummary].called(hull.hull_class)
    is_whole = isinstance(hull.neighbors, str) or hull.neighbors >= result[DataSummary].class_sizes[hull.hull_class]
    text = (
        f"Row {sample_named(result.samples, hull.sample)} is R* = {number(hull.min_distance)} in L2 from the hull of "
        f"{'the whole of' if is_whole else 'its nearest samples of'} class {name} (k = {hull.neighbors}; "
        f"the median is {number(hull.median_distance)}). Training at R* or more reaches into another class, and the "
        f"robust radius R*/2 is {number(hull.robust_radius, math.floor)}. "
        f"Critical pairs: {hull.local_critical:,} locally, {hull.global_critical:,} globally. "
        f"Samples inside another class's hull: {percent(hull.inside_share)}."
    )
    yield Statement("Hull margin", text, "upper bound" if hull.unconverged else "exact")


def _chapters(result: Result, cards: SampleCards) -> Iterator[Chapter]:
    hull = result.find(Hull)
    if hull is None:
        return
    words = (
        "A mix of another class's samples can be much nearer than any one of them. r is a sample's distance to the "
        f"nearest sample of another class, and r' to the convex hull of its k = {hull.neighbors} nearest (both "
        "exact). The nearest point of that hull is the projection. A pair is locally critical when r' < r/2, and "
        f"globally critical when r' is under half the least r of all: here that makes "
        f"{counted(hull.local_critical, 'pair')} locally critical, and {hull.global_critical:,} globally."
    )
    if result[DataSummary].classes > _MOST_CURVES:
        words += (
            f" The curves show the {_MOST_CURVES} classes with the highest ratios, and a map at most {MOST_MAPPED} "
            "classes."
        )
    blocks: list[Block] = [
        Text(words),
        Figures(["densities", "ratios", "critical-"]),
        *first_and_folded(Cards(_cards(result, cards, "nearest"), "Nearest to another class's hull"), _MOST_CARDS),
        *first_and_folded(Cards(_cards(result, cards, "local"), "The most locally critical"), _MOST_CARDS),
        *first_and_folded(Cards(_cards(result, cards, "global"), "The most globally critical"), _MOST_CARDS),
    ]
    yield Chapter("hulls", "Hull margins", blocks)


def _figures(result: Result) -> Iterator[tuple[str, Figure]]:
    if hull := result.find(Hull):
        data = result[DataSummary]
        used = result.samples[result.samples["status"] == "used"]
        yield "densities", _densities(used, hull.neighbors)
        yield "ratios", _ratios(used, data)
        for kind in ("local", "global"):
            points = critical_points(result, kind)
            if len(points):
                yield f"critical-{kind}", _critical_map(kind, points.labels, points.hull_classes, data)


def _densities(used: pd.DataFrame, neighbors: int | str) -> Figure:
    figure, axes = canvas("Distance to another class", "L2 distance", "density")
    density(
        axes,
        {"to its nearest sample (r)": used["l2_distance"], f"to its hull (r', k = {neighbors})": used["hull_distance"]},
    )
    return figure


def _ratios(used: pd.DataFrame, data: DataSummary) -> Figure:
    figure, axes = canvas("How much nearer the hull is, by class", "r / r'", "share up to that ratio", 4.1)
    ratio = (used["l2_distance"] / used["hull_distance"]).fillna(1)
    finite = ratio[np.isfinite(ratio)]
    right = float(np.clip(finite.quantile(0.995) if len(finite) else 0, 2.2, 10))
    groups = ratio.clip(upper=2 * right).groupby(used["label"])
    labels = sorted(groups.median().nlargest(_MOST_CURVES).index)
    for label, name in zip(labels, told_apart(list(map(data.called, labels)), _MOST_LETTERS), strict=True):
        axes.plot(np.quantile(groups.get_group(label), _QUANTILES), _QUANTILES, label=name, linewidth=1.2)
    if ratio.max() < _LEAST_DRAWN_RATIO:
        leave_out(axes, "For every sample, the nearest hull is about as far as the nearest sample of another class.")
    axes.axvline(2, color=GREY, linestyle=":")
    axes.set_xlim(1, right)
    in_percent(axes)
    legend(axes, loc="below")
    return figure


def _critical_map(kind: str, labels: Array, hulls: Array, data: DataSummary) -> Figure:
    classes = data.class_sizes
    place = {name: position for position, name in enumerate(classes)}
    pairs = np.array([[place[name] for name in side] for side in (labels, hulls)])
    kinds, sizes = np.unique(pairs, axis=1, return_counts=True)
    commonest_first = kinds[:, np.argsort(-sizes, kind="stable")].T.ravel()
    shown = np.sort(pd.unique(commonest_first)[:MOST_MAPPED])
    counts = np.zeros((len(shown), len(shown)))
    np.add.at(counts, tuple(np.searchsorted(shown, pairs[:, np.isin(pairs, shown).all(axis=0)])), 1)
    names = data.called_at(shown)
    axis_names = ("class of the hull", "class of the sample")
    return class_map(
        f"{kind.capitalize()}ly critical pairs", np.where(counts > 0, counts, np.nan), names, "YlOrRd", axis_names
    )


_PART = Part(
    name="hull",
    compute=_compute,
    sections=(Hull,),
    columns={"hull_distance": "float64", "hull_class": "string"},
    needs=("l2",),
    settings=lambda audit: {"neighbors": neighbors_of(audit)},
    extent=lambda audit: int(audit.settings.all_pairs),
    l2_request=lambda audit: Request(search_k(neighbors_of(audit), audit.data), audit.settings.all_pairs),
    warnings=_warnings,
    options=("neighbors", "all_pairs"),
)
TOPIC = Topic(parts=(_PART,), statements=_statements, chapters=_chapters, figures=_figures)
