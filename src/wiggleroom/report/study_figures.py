"""The figures of studies."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wiggleroom.display.drawing import canvas, heat_map, in_percent, legend
from wiggleroom.display.wording import NORMS
from wiggleroom.results.result import Result
from wiggleroom.results.studies import CriticalCondition, CriticalStudy, RadiusStudy, SeriesSpread, Spread, Studies


def study_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    studies = result.find(Studies) or Studies()
    if studies.critical:
        yield from _critical_figures(studies.critical)
    if studies.radius:
        for norm in NORMS:
            if any(ceiling.norm == norm for ceiling in studies.radius.ceiling):
                yield f"study-radius-{norm}", _accuracy_by_radius(studies.radius, norm)


def _critical_figures(study: CriticalStudy) -> Iterator[tuple[str, Figure]]:
    train = {name: condition.train_by_epoch for name, condition in study.conditions.items()}
    test = {name: condition.test_by_epoch for name, condition in study.conditions.items()}
    yield "study-critical-train", _accuracy_by_epoch("Accuracy on the original training set", train)
    yield "study-critical-test", _accuracy_by_epoch("Accuracy on the test set", test)
    for name, condition in study.conditions.items():
        yield f"study-critical-corruptions-{name}", _corruptions(name, condition)


def _accuracy_by_epoch(title: str, curves: Mapping[str, SeriesSpread]) -> Figure:
    figure, axes = canvas(title, "epoch", "accuracy")
    for name, curve in curves.items():
        _plot_with_range(axes, range(1, len(curve.mean) + 1), curve, name)
    axes.locator_params(axis="x", integer=True)
    in_percent(axes)
    legend(axes, loc="lower right")
    return figure


def _corruptions(name: str, condition: CriticalCondition) -> Figure:
    values = 100 * np.array([by_severity.mean for by_severity in condition.corruptions.values()])
    rows = [corruption.replace("_", " ").replace("gaussian", "Gauss.") for corruption in condition.corruptions]
    figure = heat_map(f"Accuracy (%), {name}", values, rows, list("12345"), "Blues", ("severity", ""))
    middle = (values.min() + values.max()) / 2
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value > middle else "black"
        figure.axes[0].text(column, row, f"{value:.0f}", ha="center", va="center", color=colour)
    return figure


def _accuracy_by_radius(study: RadiusStudy, norm: str) -> Figure:
    figure, axes = canvas("Test accuracy under attack", f"attack radius ε ({NORMS[norm]})", "accuracy", 4.4)
    for name, condition in study.conditions.items():
        attacks = sorted((at for at in condition.attacks if at.norm == norm), key=lambda at: at.epsilon)
        curve = _as_series([condition.test_accuracy, *(attack.accuracy for attack in attacks)])
        _plot_with_range(axes, [0, *(attack.epsilon for attack in attacks)], curve, name)
    ceilings = sorted((at.epsilon, at.at_most) for at in study.test_ceiling or () if at.norm == norm)
    if ceilings:  # A ceiling holds at every larger radius, and says nothing of smaller ones.
        radii, shares = zip((0, 1), *ceilings, strict=True)
        axes.step(radii, shares, "k.--", where="post", label="ceiling (same images)")
    axes.set_ylim(0, 1.02)
    in_percent(axes)
    legend(axes, loc="below")
    return figure


def _as_series(points: Sequence[Spread]) -> SeriesSpread:
    mean, low, high = np.array([(point.mean, point.min, point.max) for point in points], float).T
    return SeriesSpread(mean=tuple(mean), min=tuple(low), max=tuple(high))


def _plot_with_range(axes: Axes, x: Sequence[float], curve: SeriesSpread, label: str) -> None:
    (line,) = axes.plot(x, curve.mean, ".-", label=label)
    axes.fill_between(x, curve.min, curve.max, color=line.get_color(), alpha=0.15, linewidth=0)
