"""The figures of probes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wiggleroom.display.drawing import canvas, density, in_percent, legend, short
from wiggleroom.report.model_statements import threat_words
from wiggleroom.results.probes import ProbeRecord, Probes
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary


def model_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    if probes := result.find(Probes):
        yield "models-accuracy", _accuracies(probes.models, result[DataSummary])
        yield from _probe_figures({short(name, 30): result.table(f"probe-{name}") for name in probes.models})


def _accuracies(models: Mapping[str, ProbeRecord], data: DataSummary) -> Figure:
    """A group of bars for each attack, with a bar for each model that met it."""
    shares = {name: {"no attack": (model.accuracy, model.accuracy_interval)} for name, model in models.items()}
    for name, model in models.items():
        for attack in model.attacks or ():
            interval = attack.interval or (attack.accuracy, attack.accuracy)
            shares[name][threat_words(attack, data)] = (attack.accuracy, interval)
    groups = list(dict.fromkeys(group for own in shares.values() for group in own))
    figure, axes = canvas("The models side by side", "", "accuracy", 3.5 + 0.1 * len(models))
    width = 0.8 / max(2, len(models))
    for number, (name, own) in enumerate(shares.items()):
        middles = np.array([groups.index(group) for group in own]) + (number - (len(models) - 1) / 2) * width
        heights, intervals = zip(*own.values(), strict=True)
        bars = axes.bar(middles, heights, 0.9 * width, color=f"C{number}")
        for place, bar in enumerate(bars):
            bar.set_label("" if place else short(name, 24))
        axes.vlines(middles, *np.transpose(intervals), color="black", linewidth=1)
    axes.set_xticks(range(len(groups)), [short(group, max(8, 48 // len(groups))) for group in groups])
    axes.set(xlim=(-0.6, len(groups) - 0.4), ylim=(0, 1.02))
    in_percent(axes)
    axes.grid(visible=False, axis="x")
    legend(axes, loc="below")
    return figure


def _probe_figures(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, Figure]]:
    fooled = {name: table[table["status"] == "ok"] for name, table in tables.items() if "status" in table}
    if fooled:
        yield "probe-cosines", _cosines(fooled)
        yield "probe-distances", _boundary_distances(fooled)
    tested = {name: table[table["correct"].notna()] for name, table in tables.items() if "latent_depth" in table}
    if tested:
        yield "probe-depths", _latent_depths(tested)


def _cosines(tables: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = canvas("DeepFool against the projection", "cosine", "density")
    first = next(iter(tables.values()))
    series = {name: table["cosine"].to_numpy() for name, table in tables.items()}
    series["a random direction"] = first["random_cosine"].to_numpy()
    density(axes, series, np.linspace(-1, 1, 61))
    return figure


def _boundary_distances(tables: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = canvas("Distance to the boundary, and the room", "L2 distance", "density")
    first = next(iter(tables.values()))
    series = {name: table["boundary_distance"].to_numpy() for name, table in tables.items()}
    series["room to the hull (r'/2)"] = first["hull_room"].to_numpy()
    series["room to the neighbour (r/2)"] = first["neighbor_room"].to_numpy()
    density(axes, series)
    return figure


def _latent_depths(tables: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = canvas("Latent depth", "steps", "share with at most that depth")
    for name, table in tables.items():
        depths = table["latent_depth"].to_numpy()
        steps, counts = np.unique(depths[np.isfinite(depths)], return_counts=True)
        axes.step(steps, counts.cumsum() / len(depths), ".-", where="post", label=name)
    in_percent(axes)
    legend(axes, loc="lower right")
    return figure
