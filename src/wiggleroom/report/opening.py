"""The top of the report: the headline figures, and what to look at next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.ceiling import CEILINGS
from wiggleroom.auditing.parts.duplicates import Duplicates
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.auditing.parts.leaks import Leaks
from wiggleroom.auditing.parts.without_conflicts import WithoutConflicts
from wiggleroom.report.quality_statements import estimated_errors, labels_stand_out
from wiggleroom.report.statements import SEPARATIONS
from wiggleroom.report.wording import NORMS, number, radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_MOST_STEPS = 3


class Tile(NamedTuple):
    lead: str
    value: str
    detail: str


class NextStep(NamedTuple):
    chapter: str
    words: str


def tiles(result: Result) -> list[Tile]:
    """For each norm, the radius from which 100% is ruled out, and that below which 99% is not."""
    data = result[DataSummary]
    rest = result.find(WithoutConflicts)
    without = {"l2": rest.l2, "linf": rest.linf} if rest else {}
    found = []
    for norm, name in NORMS.items():
        separation = without.get(norm) or result.find(SEPARATIONS[norm])
        if separation is None:
            continue
        detail = "That is without the conflicting duplicates. " if rest else ""
        if ceiling := result.find(CEILINGS[norm]):
            detail += f"99% robust accuracy is not ruled out below ε = {radius(norm, ceiling.epsilon_99, data)}."
        least = radius(norm, separation.min_distance / 2, data)
        found.append(Tile(f"{name}: full robustness is ruled out from", f"ε = {least}", detail))
    return found


def next_steps(result: Result) -> list[NextStep]:
    """Most urgent first."""
    data = result[DataSummary]
    leaks = result.find(Leaks)
    labels = result.find(Labels)
    steps = []
    if conflicts := result[Duplicates].conflicting_groups:
        steps.append(
            NextStep("suspects", f"Fix {counted(conflicts, 'group')} of identical samples with different labels.")
        )
    if leaks and leaks.exact_leaks:
        leaked = counted(leaks.exact_leaks, "held-out sample")
        steps.append(NextStep("against", f"Remove {leaked} that the training set also has."))
    if data.skipped:
        steps.append(NextStep("notes", f"Check {counted(data.skipped, 'skipped row')}."))
    if estimated_errors(result) or (labels and labels.suspects and labels_stand_out(result)):
        steps.append(NextStep("suspects", "Review the most doubtful labels."))
    distances = result.arrays("margins").get("l2")
    if distances is not None:
        classes = list(map(data.called, data.class_sizes))
        first, second = (classes[position] for position in np.unravel_index(distances.argmin(), distances.shape))
        words = f"Compare classes {first} and {second}: they come closest, at {number(distances.min())} in L2."
        steps.append(NextStep("margins", words))
    return steps[:_MOST_STEPS]
