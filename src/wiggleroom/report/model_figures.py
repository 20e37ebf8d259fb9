"""The figures of probes and studies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wiggleroom._core.types import Json
from wiggleroom.auditing.answers import NORMS
from wiggleroom.auditing.result import AuditResult
from wiggleroom.report.data_figures import density
from wiggleroom.report.drawing import canvas, heat_map, in_percent, legend, short


def model_figures(result: AuditResult) -> Iterator[tuple[str, Figure]]:
    tables = {short(name, 30): table for name, table in result.probes.items()}
    if fooled := {name: table[table["status"] == "ok"] for name, table in tables.items() if "status" in table}:
        first = next(iter(fooled.values()))
        figure, axes = canvas("DeepFool against the projection", "cosine", "density")
        cosines = {name: table["cosine"] for name, table in fooled.items()}
        density(axes, cosines | {"a random direction": first["random_cosine"]}, np.linspace(-1, 1, 61))
        yield "probe-cosines", figure
        figure, axes = canvas("Distance to the boundary, and the room", "L2 distance", "density")
        room = {"room to the hull (r'/2)": first["hull_room"], "room to the neighbour (r/2)": first["neighbor_room"]}
        density(axes, {name: table["boundary_distance"] for name, table in fooled.items()} | room)
        yield "probe-distances", figure
    if depths := {
        name: table.loc[table["correct"].notna(), "latent_depth"]
        for name, table in tables.items()
        if "latent_depth" in table
    }:
        figure, axes = canvas("Latent depth", "steps", "share with at most that depth")
        for name, depth in depths.items():
            steps, counts = np.unique(depth[np.isfinite(depth)], return_counts=True)
            axes.step(steps, counts.cumsum() / len(depth), ".-", where="post", label=name)
        in_percent(axes)
        legend(axes, loc="lower right")
        yield "probe-depths", figure
    studies = result.summary.get("study", {})
    if "critical" in studies:
        yield from _critical(studies["critical"]["conditions"])
    for norm in NORMS if "radius" in studies else ():
        if any(entry["norm"] == norm for entry in studies["radius"]["ceiling"]):
            yield f"study-radius-{norm}", _radius(studies["radius"], norm)


def _with_range(axes: Any, x: Any, over_runs: Json, label: str) -> None:
    (line,) = axes.plot(x, over_runs["mean"], ".-", label=label)
    axes.fill_between(x, over_runs["min"], over_runs["max"], color=line.get_color(), alpha=0.15, linewidth=0)


def _critical(conditions: Json) -> Iterator[tuple[str, Figure]]:
    for part, words in (("train", "original training set"), ("test", "test set")):
        figure, axes = canvas(f"Accuracy on the {words}", "epoch", "accuracy")
        for name, found in conditions.items():
            _with_range(axes, np.arange(len(found[f"{part}_by_epoch"]["mean"])) + 1, found[f"{part}_by_epoch"], name)
        axes.xaxis.get_major_locator().set_params(integer=True)
        in_percent(axes)
        legend(axes, loc="lower right")
        yield f"study-critical-{part}", figure
    for name, found in conditions.items():
        values = 100 * np.array([part["mean"] for part in found["corruptions"].values()])
        rows = list(found["corruptions"])
        figure = heat_map(
            f"Accuracy (%), {name}",
            values,
            [row.replace("_", " ").replace("gaussian", "Gauss.") for row in rows],
            list("12345"),
            "Blues",
            ("severity", ""),
        )
        for (row, column), value in np.ndenumerate(values):
            dark = value > (values.min() + values.max()) / 2
            figure.axes[0].text(
                column, row, f"{value:.0f}", ha="center", va="center", color="white" if dark else "black"
            )
        yield f"study-critical-corruptions-{name}", figure


def _radius(study: Json, norm: str) -> Figure:
    figure, axes = canvas("Test accuracy under attack", f"attack radius ε ({NORMS[norm]})", "accuracy", 4.4)
    ceiling = sorted((entry for entry in study["ceiling"] if entry["norm"] == norm), key=lambda entry: entry["epsilon"])
    radii = [0, *(entry["epsilon"] for entry in ceiling)]
    axes.plot(radii, [1, *(entry["at_most"] for entry in ceiling)], "k--", label="ceiling (training set)")
    for name, found in study["conditions"].items():
        attacks = sorted(
            (attack for attack in found["attacks"] if attack["norm"] == norm), key=lambda attack: attack["epsilon"]
        )
        points = [found["test_accuracy"], *(attack["accuracy"] for attack in attacks)]
        _with_range(axes, radii, {key: [point[key] for point in points] for key in points[0]}, name)
    axes.set_ylim(0, 1.02)
    in_percent(axes)
    legend(axes, loc="below")
    return figure
