"""The full figures of an audit as sentences, each marked exact, bound or estimate."""

from __future__ import annotations

import math
from collections.abc import Iterator

from wiggleroom._core.errors import counted
from wiggleroom.auditing.parts.labels import Labels
from wiggleroom.display.wording import NORMS, Statement, features_of, in_steps, number, percent, radius, sample_named
from wiggleroom.findings.copies.finding import Duplicates
from wiggleroom.report.quality_statements import (
    about_indistinct,
    copies,
    estimated_errors,
    held_out,
    labels_stand_out,
    outliers,
    wrong_labels,
)
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.ceiling import CEILINGS
from wiggleroom.robustness.held_out import Coverage
from wiggleroom.robustness.hull import Hull
from wiggleroom.robustness.perception import Perception
from wiggleroom.robustness.separation import L2, Linf
from wiggleroom.robustness.verdict import floor_statements, radius_statements
from wiggleroom.robustness.without_conflicts import WithoutConflicts

SEPARATIONS = {"l2": L2, "linf": Linf}
_LEAST_TELLING_COVERAGE = 0.05


def statements(result: Result) -> list[Statement]:
    """The first is about the data."""
    topics = (
        wrong_labels,
        _labels,
        _duplicates,
        copies,
        outliers,
        held_out,
        floor_statements,
        _room,
        radius_statements,
        _hull,
        _perception,
        _coverage,
    )
    return [Statement("Data", about_data(result)), *(statement for topic in topics for statement in topic(result))]


def details(result: Result) -> list[Statement]:
    """What --details prints: the statements, and every note."""
    notes = result.summary["notes"]
    return statements(result) + ([Statement("Notes", "\n".join(["", *notes]))] if notes else [])


def about_data(result: Result) -> str:
    data = result[DataSummary]
    left_out = {"skipped": data.skipped, "excluded": data.excluded}
    others = "".join(f", {count:,} {how}" for how, count in left_out.items() if count)
    return (
        f"{counted(data.samples, 'sample')} in {counted(data.classes, 'class')}{others}. "
        f"Distances are measured on {features_of(data)}."
    )


def _labels(result: Result) -> Iterator[Statement]:
    labels = result.find(Labels)
    if labels is None or (estimated_errors(result) is not None and labels_stand_out(result)):
        return  # Doubt says it better.
    share = percent(labels.suspects / result[DataSummary].samples)
    text = f"For {counted(labels.suspects, 'sample')} ({share}), another class's hull is nearer than the own."
    if not labels_stand_out(result):
        is_embedded = result[DataSummary].embedding is not None
        remedy = "try another model" if is_embedded else "audit embeddings (--embed auto)"
        text += f" So many means that these features barely separate the classes: {remedy} to find wrong labels."
    elif labels.suspects:
        text += " suspects.csv ranks them, most doubtful first."
    yield Statement("Suspect labels", text, "exact")


def _duplicates(result: Result) -> Iterator[Statement]:
    found = result[Duplicates]
    text = f"{counted(found.samples, 'sample')} are identical to another, in {counted(found.groups, 'group')}"
    if found.conflicting_groups:
        groups = counted(found.conflicting_groups, "group")
        text += f". The labels conflict in {groups}, which makes every least distance 0."
        yield Statement("Conflicting duplicates", text, "exact")
    elif found.groups:
        yield Statement("Duplicates", f"{text}, each with one label.", "exact")
    if found.indistinct_samples:
        yield Statement("Equal features", f"{about_indistinct(result)} That makes every least distance 0.", "exact")
    rest = result.find(WithoutConflicts)
    if rest is not None:
        margins = {"L2": rest.l2, "L∞": rest.linf, "hull": rest.hull}
        least = [f"{name} {number(margin.min_distance)}" for name, margin in margins.items() if margin]
        if rest.perception:
            least.append(in_steps(rest.perception.conceptual_margin))
        left_out = found.conflicting_samples + found.indistinct_samples
        if least:
            text = f"Without those {left_out:,} samples the least distances are: {', '.join(least)}."
            yield Statement("The other samples", text, "exact")


def _room(result: Result) -> Iterator[Statement]:
    data = result[DataSummary]
    for norm, name in NORMS.items():
        separation = result.find(SEPARATIONS[norm])
        if separation is None:
            continue
        first, second = (sample_named(result.samples, row) for row in separation.pair)
        symbol = "R = " if norm == "l2" else ""
        text = (
            f"Rows {first} and {second} differ in label and are {symbol}{radius(norm, separation.min_distance, data)} "
            f"apart. At ε = {radius(norm, separation.min_distance / 2, data)} or more, no classifier is robustly "
            "right on every sample."
        )
        if ceiling := result.find(CEILINGS[norm]):
            text += (
                f" The data leaves room for 99% robust accuracy below ε = {radius(norm, ceiling.epsilon_99, data)}, "
                f"and for 95% below {radius(norm, ceiling.epsilon_95, data)}."
            )
        yield Statement(f"Room in {name}", text, "exact")


def _hull(result: Result) -> Iterator[Statement]:
    hull = result.find(Hull)
    if hull is None:
        return
    name = result[DataSummary].called(hull.hull_class)
    is_whole = isinstance(hull.neighbors, str) or hull.neighbors >= result[DataSummary].class_sizes[hull.hull_class]
    text = (
        f"Row {sample_named(result.samples, hull.sample)} is R* = {number(hull.min_distance)} in L2 from the hull of "
        f"{'the whole of' if is_whole else 'its nearest samples of'} class {name} (k = {hull.neighbors}; "
        f"the median is {number(hull.median_distance)}). Training at R* or more reaches into another class, and the "
        f"robust radius R*/2 is {number(hull.robust_radius)}. Critical pairs: {hull.local_critical:,} locally, "
        f"{hull.global_critical:,} globally. Samples inside another class's hull: {percent(hull.inside_share)}."
    )
    yield Statement("Hull margin", text, "upper bound" if hull.unconverged else "exact")


def _perception(result: Result) -> Iterator[Statement]:
    found = result.find(Perception)
    if found is None:
        return
    if math.isinf(found.conceptual_margin):
        text = "No chain of unnoticeable changes joins two classes"
    else:
        changes = counted(int(found.conceptual_margin), "unnoticeable change")
        first, second = (sample_named(result.samples, row) for row in found.pair)
        text = f"It takes {changes} to turn row {first} into row {second}, of another class"
    text += f" (observer {found.observer}). The data is {'' if found.regular else 'not '}perceptually regular"
    text += f", and allows generalisation to order {number(found.max_order)}." if found.max_order else "."
    yield Statement("Conceptual margin", text, "exact")


def _coverage(result: Result) -> Iterator[Statement]:
    found = result.find(Coverage)
    if found is None or found.coverage is None or found.coverage_interval is None:
        return
    low, high = map(percent, found.coverage_interval)
    steps = in_steps(found.order)
    text = f"{percent(found.coverage)} ({low} to {high}) of held-out samples lie within {steps} of the training set, "
    if found.coverage < _LEAST_TELLING_COVERAGE:
        text += f"so the theory bounds the failure rate only by {number(found.coherence_bound)}, which says nothing."
    else:
        text += f"so a classifier that generalises that far fails at a rate of at most {number(found.coherence_bound)}."
    yield Statement("Perceptual coverage", text, "estimate")
