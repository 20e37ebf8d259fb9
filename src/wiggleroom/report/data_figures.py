"""The figures of an audit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wiggleroom._core.types import Array, Arrays
from wiggleroom.display.drawing import (
    BLUE,
    GREEN,
    GREY,
    MOST_MAPPED,
    ORANGE,
    canvas,
    class_map,
    density,
    in_percent,
    leave_out,
    legend,
)
from wiggleroom.display.wording import number, told_apart
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.held_out import Coverage
from wiggleroom.robustness.hull import Hull, critical_points

MOST_CURVES = 10
_LEAST_DRAWN_RATIO = 1.05
_MOST_LETTERS = 24
_MAP_TITLES = {"l2": "Least L2 distance", "linf": "Least L∞ distance", "steps": "Fewest perceptual steps"}
_QUANTILES = np.linspace(0, 1, 201)


def data_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    data = result[DataSummary]
    if hull := result.find(Hull):
        used = _in_use(result.samples)
        yield "densities", _densities(used, hull.neighbors)
        yield "ratios", _ratios(used, data)
        for kind in ("local", "global"):
            points = critical_points(result, kind)
            if len(points):
                yield f"critical-{kind}", _critical_map(kind, points.labels, points.hull_classes, data)
    margins = result.arrays("margins")
    for name, title in _MAP_TITLES.items():
        if name in margins:
            yield f"margins-{name}", _margin_map(title, margins[name], data)
    if scales := result.arrays("scales"):
        yield from _scales(scales)
    if "against" in result.entries:
        yield from _held_out(_in_use(result.table("against")), result.find(Coverage))


def _in_use(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] == "used"]


def _names(positions: Array, data: DataSummary) -> list[str]:
    labels = list(data.class_sizes)
    return [data.called(labels[position]) for position in positions]


def _margin_map(title: str, distances: Array, data: DataSummary) -> Figure:
    shown = np.sort(np.argsort(distances.min(axis=1), kind="stable")[:MOST_MAPPED])
    names = _names(shown, data)
    values = distances[np.ix_(shown, shown)]
    figure = class_map(title, values, names, "YlOrRd_r", ("", ""))
    if len(distinct := np.unique(values[np.isfinite(values)])) <= 1:
        leave_out(figure.axes[0], f"{title}: {number(float(distinct.min(initial=np.inf)))} for every pair of classes.")
    return figure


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
    labels = sorted(groups.median().nlargest(MOST_CURVES).index)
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
    names = _names(shown, data)
    axis_names = ("class of the hull", "class of the sample")
    return class_map(
        f"{kind.capitalize()}ly critical pairs", np.where(counts > 0, counts, np.nan), names, "YlOrRd", axis_names
    )


def _scales(curves: Arrays) -> Iterator[tuple[str, Figure]]:
    figure, axes = canvas("Failure rate over scale", "scale n (steps that count as one)", "")
    axes.plot(curves["n"], curves["isolated"], color=GREY, linestyle=":", label="samples with no neighbour")
    axes.plot(curves["n"], curves["failure_rate"], color=BLUE, label="failure rate of the labels")
    axes.plot(curves["n"], curves["shuffled_failure_rate"], color=ORANGE, linestyle="--", label="with shuffled labels")
    axes.set_yscale("symlog", linthresh=0.001, linscale=0.3)
    in_percent(axes)
    legend(axes, loc="below")
    if not np.nan_to_num(curves["shuffled_failure_rate"]).any() and not np.nan_to_num(curves["failure_rate"]).any():
        leave_out(axes, "The failure rate is 0 at every scale tried, with shuffled labels too.")
    yield "scale-failure-rate", figure
    figure, axes = canvas("Perceptual curvature over scale", "scale n (steps that count as one)", "mean curvature")
    axes.plot(curves["n"], curves["curvature"], color=GREEN)
    if not np.nan_to_num(curves["curvature"]).any():
        leave_out(axes, "The perceptual curvature is 0 at every scale tried.")
    yield "scale-curvature", figure


def _held_out(held: pd.DataFrame, coverage: Coverage | None) -> Iterator[tuple[str, Figure]]:
    figure, axes = canvas("Held-out samples to the training set", "L2 distance", "density")
    density(axes, {"to their own class": held["own_l2_distance"], "to another class": held["l2_distance"]})
    yield "against", figure
    if coverage is not None:
        figure, axes = canvas("Held-out coverage", "steps n from the training set", "share covered")
        steps, counts = np.unique(held["steps_to_training"], return_counts=True)
        finite = np.isfinite(steps)
        axes.step([0, *steps[finite]], [0, *counts[finite].cumsum() / len(held)], where="post")
        if not finite.any():
            leave_out(axes, "Every held-out sample is beyond the reach of perceptual steps from the training set.")
        elif not steps[finite].any():
            leave_out(axes, "Every held-out sample that perceptual steps can reach is in the training set itself.")
        if isinstance(coverage.order, int):
            axes.axvline(coverage.order, color=ORANGE, linestyle="--", label="largest n that the margin allows")
            legend(axes, loc="below")
        in_percent(axes)
        yield "coverage", figure
