"""The figures of an audit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wiggleroom._core.types import Array
from wiggleroom.auditing.answers import NORMS
from wiggleroom.auditing.result import AuditResult
from wiggleroom.report.drawing import BLUE, GREEN, GREY, ORANGE, canvas, heat_map, in_percent, legend, short

MOST_MAPPED = 25
MOST_CURVES = 10
_MAP_TITLES = {"l2": "Least L2 distance", "linf": "Least L∞ distance", "steps": "Fewest perceptual steps"}
_QUANTILES = np.linspace(0, 1, 201)


def data_figures(result: AuditResult) -> Iterator[tuple[str, Figure]]:
    summary = result.summary
    arrays = result._arrays
    used = result.samples[result.samples["status"] == "used"]
    classes = np.array(list(summary["data"]["class_sizes"]), object)
    for norm in NORMS:
        if f"ceiling-{norm}" in arrays:
            yield f"ceiling-{norm}", _ceiling(norm, arrays[f"ceiling-{norm}"], summary["ceiling"])
    if "hull" in summary:
        yield "densities", _densities(used, summary["hull"]["neighbors"])
        yield "ratios", _ratios(used)
        for kind in ("local", "global"):
            if len(points := result.critical_points(kind)):
                yield f"critical-{kind}", _critical_map(kind, points.labels, points.hull_classes, classes)
    for name, title in _MAP_TITLES.items():
        if name in arrays["margins"]:
            distances = arrays["margins"][name]
            shown = np.sort(np.argsort(distances.min(axis=1), kind="stable")[:MOST_MAPPED])
            names = list(classes[shown])
            yield (
                f"margins-{name}",
                heat_map(title, distances[np.ix_(shown, shown)], names, names, "YlOrRd_r", ("class", "class")),
            )
    if "scales" in arrays:
        yield from _scales(arrays["scales"])
    if result.against is not None:
        yield from _against(result.against[result.against["status"] == "used"], summary["against"])


def _ceiling(norm: str, curve: dict[str, Array], ceiling: dict[str, Any]) -> Figure:
    figure, axes = canvas(
        f"Best possible robust accuracy, {NORMS[norm]}", f"attack radius ε ({NORMS[norm]})", "robust accuracy"
    )
    epsilon = curve["epsilon"]
    axes.fill_between(epsilon, curve["at_most"], 1, color=ORANGE, alpha=0.18, linewidth=0, label="ruled out")
    axes.fill_between(
        epsilon, curve["at_least"], curve["at_most"], color=BLUE, alpha=0.18, linewidth=0, label="the best lies in here"
    )
    axes.plot(epsilon, curve["at_most"], color=ORANGE)
    axes.plot(epsilon, curve["at_least"], color=BLUE)
    axes.axhline(ceiling["largest_class_share"], color=GREY, linestyle=":", label="always the largest class")
    for number, entry in enumerate(entry for entry in ceiling["requested"] if entry["norm"] == norm):
        axes.plot(
            [entry["epsilon"]] * 2,
            [entry["at_least"], entry["at_most"]],
            "k_-",
            label=None if number else "from the whole graph",
        )
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    in_percent(axes)
    legend(axes, loc="below")
    return figure


def density(axes: Any, series: dict[str, Any], edges: Array | None = None) -> None:
    values = {name: np.asarray(part, float)[np.isfinite(np.asarray(part, float))] for name, part in series.items()}
    if edges is None:
        edges = np.linspace(
            0, max((np.quantile(part, 0.998) for part in values.values() if len(part)), default=1) * 1.02 or 1, 61
        )
    for number, (name, part) in enumerate(values.items()):
        heights = np.histogram(part, edges)[0] / max(len(part), 1) / np.diff(edges)
        axes.stairs(heights, edges, fill=True, alpha=0.15, color=f"C{number}")
        axes.stairs(heights, edges, color=f"C{number}", linewidth=1.4, label=name)
    axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
    legend(axes, loc="upper right")


def _densities(used: Any, neighbors: Any) -> Figure:
    figure, axes = canvas("Distance to another class", "L2 distance", "density")
    density(
        axes,
        {"to its nearest sample (r)": used["l2_distance"], f"to its hull (r', k = {neighbors})": used["hull_distance"]},
    )
    return figure


def _ratios(used: Any) -> Figure:
    figure, axes = canvas("How much nearer the hull is, by class", "r / r'", "share of the class up to that ratio")
    ratio = (used["l2_distance"] / used["hull_distance"]).fillna(1)
    finite = ratio[np.isfinite(ratio)]
    right = float(np.clip(finite.quantile(0.995) if len(finite) else 0, 2.2, 10))
    groups = ratio.clip(upper=2 * right).groupby(used["label"])
    for name in sorted(groups.median().nlargest(MOST_CURVES).index):
        axes.plot(np.quantile(groups.get_group(name), _QUANTILES), _QUANTILES, label=short(name), linewidth=1.2)
    axes.axvline(2, color=GREY, linestyle=":")
    axes.set_xlim(1, right)
    in_percent(axes)
    legend(axes, loc="lower right")
    return figure


def _critical_map(kind: str, labels: Array, hulls: Array, classes: Array) -> Figure:
    number = {name: position for position, name in enumerate(classes)}
    pairs = np.array([[number[name] for name in side] for side in (labels, hulls)])
    shown = np.sort(np.argsort(-np.bincount(pairs.ravel(), minlength=len(classes)), kind="stable")[:MOST_MAPPED])
    counts = np.zeros((len(shown), len(shown)))
    np.add.at(counts, tuple(np.searchsorted(shown, pairs[:, np.isin(pairs, shown).all(axis=0)])), 1)
    names = list(classes[shown])
    axis_names = ("class of the hull", "class of the sample")
    return heat_map(
        f"{kind.capitalize()}ly critical pairs",
        np.where(counts > 0, counts, np.nan),
        names,
        names,
        "YlOrRd",
        axis_names,
    )


def _scales(curves: dict[str, Array]) -> Iterator[tuple[str, Figure]]:
    figure, axes = canvas("Failure rate over scale", "scale n (steps that count as one)", "")
    axes.plot(curves["n"], curves["isolated"], color=GREY, linestyle=":", label="samples with no neighbour")
    axes.plot(curves["n"], curves["failure_rate"], color=BLUE, label="failure rate of the labels")
    axes.plot(curves["n"], curves["shuffled_failure_rate"], color=ORANGE, linestyle="--", label="with shuffled labels")
    axes.set_yscale("symlog", linthresh=0.001, linscale=0.3)
    in_percent(axes)
    legend(axes, loc="below")
    yield "scale-failure-rate", figure
    figure, axes = canvas("Perceptual curvature over scale", "scale n (steps that count as one)", "mean curvature")
    axes.plot(curves["n"], curves["curvature"], color=GREEN)
    yield "scale-curvature", figure


def _against(held: Any, summary: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    figure, axes = canvas("Held-out samples to the training set", "L2 distance", "density")
    density(axes, {"to their own class": held["own_l2_distance"], "to another class": held["l2_distance"]})
    yield "against", figure
    if "perception" in summary:
        figure, axes = canvas("Held-out coverage", "steps n from the training set", "share covered")
        steps, counts = np.unique(held["steps_to_training"], return_counts=True)
        finite = np.isfinite(steps)
        axes.step([0, *steps[finite]], [0, *counts[finite].cumsum() / len(held)], where="post")
        if isinstance(order := summary["perception"]["order"], int):
            axes.axvline(order, color=ORANGE, linestyle="--", label="largest n that the margin allows")
            legend(axes, loc="below")
        in_percent(axes)
        yield "coverage", figure
