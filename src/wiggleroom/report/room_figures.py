"""One figure for each norm and set: the floor under the ceiling, with the probed models."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wiggleroom._core.types import Array, Arrays
from wiggleroom.auditing.certifying import HULL, classifiers
from wiggleroom.auditing.parts.floor import Floor, held_out_ceiling, proofs_of, share_interval
from wiggleroom.auditing.parts.radii import Radii
from wiggleroom.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, canvas, in_percent, legend, short
from wiggleroom.report.room_statements import attacked_models, set_size
from wiggleroom.report.wording import NORMS
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_MARKERS = "oDs^vP"


def room_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    floor = result.find(Floor)
    is_held_out = floor is not None and floor.set == "held-out"
    for norm in NORMS:
        curve = result.arrays(f"ceiling-{norm}")
        if curve or (floor and not is_held_out):
            yield f"ceiling-{norm}", _figure(result, norm, "training", curve)
        if is_held_out:
            yield f"ceiling-{norm}-held-out", _figure(result, norm, "held-out", held_out_ceiling(result, norm))


def _figure(result: Result, norm: str, which: str, curve: Arrays) -> Figure:
    """Everything in it is measured on the one set."""
    title = f"Robust accuracy in {NORMS[norm]}, {which} set"
    figure, axes = canvas(title, f"attack radius ε ({NORMS[norm]})", "robust accuracy", 4.1)
    floor = result.find(Floor)
    radii = result.find(Radii)
    if curve:
        _draw_ceiling(axes, curve)
    if floor is not None and floor.set == which:
        _draw_floor(axes, result, norm, curve["epsilon"][-1] if curve else 0)
        axes.axhline(floor.largest_class_share, color=GREY, linestyle=":", label="always the largest class")
    elif radii is not None:
        axes.axhline(radii.largest_class_share, color=GREY, linestyle=":", label="always the largest class")
    exact = [found for found in radii.requested if found.norm == norm] if radii and which == "training" else []
    for number, found in enumerate(exact):
        label = None if number else "ceiling at --epsilon"
        axes.plot([found.epsilon] * 2, [found.at_least, found.at_most], "_-", color=INK, label=label)
    for number, (name, points) in enumerate(attacked_models(result, which, norm).items()):
        axes.scatter(
            list(points),
            list(points.values()),
            label=f"{short(name, 18)}, attacked",
            marker=_MARKERS[number % len(_MARKERS)],
            color=PALETTE[3 + number % 7],
            zorder=3,
            clip_on=False,
        )
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    in_percent(axes)
    legend(axes, loc="below")
    return figure


def _draw_ceiling(axes: Axes, curve: Arrays) -> None:
    """As steps, which are bounds between the listed radii too."""
    epsilon = curve["epsilon"]
    axes.fill_between(
        epsilon, curve["at_most"], 1, step="post", color=ORANGE, alpha=0.2, linewidth=0, label="out of reach"
    )
    axes.step(epsilon, curve["at_most"], where="post", color=ORANGE)
    axes.step(epsilon, curve["at_least"], where="pre", color=BLUE, linewidth=1, label="the ceiling's lower bound")


def _draw_floor(axes: Axes, result: Result, norm: str, reach: float) -> None:
    proofs = proofs_of(result)
    count = len(proofs.rows)
    for certified in classifiers(proofs, norm, int(np.prod(result[DataSummary].shape))):
        epsilon = np.linspace(0, reach or 1.05 * certified.radii.max() or 1, 129)
        hits: Array = count - np.searchsorted(np.sort(certified.radii), epsilon, side="right")
        low, high = np.transpose([share_interval(int(some), count, set_size(result)) for some in hits])
        axes.fill_between(epsilon, low, high, color=GREEN, alpha=0.18, linewidth=0)
        style = "-" if certified.classifier == HULL else "--"
        axes.plot(epsilon, hits / count, style, color=GREEN, label=f"proved: {certified.classifier}")
