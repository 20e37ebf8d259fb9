"""A summary in plain sentences, for the terminal, the notebook and the top of the report."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Json

NORMS = {"l2": "L2", "linf": "L∞"}


class Answer(NamedTuple):
    topic: str
    text: str
    kind: str  # exact, bound or estimate


def number(value: Any) -> str:
    if value is None or value != value:
        return "undefined"
    return "∞" if value in ("inf", math.inf) else f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def percent(share: Any) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None:
        return "undefined"
    if 0 < share < 0.00005 or 0.99995 < share < 1:
        return "under 0.01%" if share < 0.5 else "over 99.99%"
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.1%}".replace(".0%", "%")


def radius(norm: str, value: float, summary: Json) -> str:
    """An L∞ radius on 8-bit images is also given in levels."""
    levels = norm == "linf" and summary["data"]["scale"] == 255 and value
    return number(value) + (f" ({value * 255:.4g}/255)" if levels else "")


def scale_of(summary: Json) -> str:
    data = summary["data"]
    shape = "×".join(map(str, data["shape"])) if len(data["shape"]) > 1 else counted(data["shape"][0], "feature")
    return f"{shape}, values in [{number(data['range'][0])}, {number(data['range'][1])}]"


def answers(summary: Json) -> list[Answer]:
    data = summary["data"]
    left_out = "".join(f", {data[key]:,} {key}" for key in ("skipped", "excluded") if data[key])
    text = (
        f"{counted(data['samples'], 'sample')} in {data['classes']:,} classes{left_out}. Distances are measured on "
        f"{scale_of(summary)}."
    )
    found = [Answer("Data", text, ""), *_duplicates(summary), *_radii(summary), *_hull(summary), *_perception(summary)]
    return [*found, *_labels(summary), *_against(summary)]


def labels_stand_out(summary: Json) -> bool:
    """Where a quarter of the samples are suspect, the features are at fault more than the labels."""
    return bool(4 * summary["labels"]["suspects"] < summary["data"]["samples"])


def _labels(summary: Json) -> Iterator[Answer]:
    if "labels" not in summary:
        return
    count = summary["labels"]["suspects"]
    share = percent(count / summary["data"]["samples"])
    text = f"{count:,} of the samples ({share}) lie nearer another class's hull than their own."
    if not labels_stand_out(summary):
        text += " So many means that these features barely separate the classes: audit embeddings to find wrong labels."
    elif count:
        text += " suspects.csv ranks them, most doubtful first."
    yield Answer("Suspect labels", text, "exact")


def _duplicates(summary: Json) -> Iterator[Answer]:
    found = summary["duplicates"]
    clean = summary.get("without_conflicts")
    if not found["groups"]:
        return
    text = f"{counted(found['samples'], 'sample')} are identical to another, in {counted(found['groups'], 'group')}"
    if not found["conflicting_groups"]:
        yield Answer("Duplicates", f"{text}, each with one label.", "exact")
        return
    text += (
        f". The labels conflict in {counted(found['conflicting_groups'], 'group')}, which makes every least distance 0."
    )
    if clean:
        parts = [
            f"{name} {number(clean[key]['min_distance'])}"
            for key, name in (NORMS | {"hull": "hull"}).items()
            if key in clean
        ]
        parts += [f"{number(clean['perception']['conceptual_margin'])} steps"] if "perception" in clean else []
        text += f" Without those {found['conflicting_samples']:,} samples they are: {', '.join(parts)}."
    yield Answer("Conflicting duplicates", text, "exact")


def _radii(summary: Json) -> Iterator[Answer]:
    ceiling = summary.get("ceiling", {})
    for norm, name in NORMS.items():
        if norm not in summary:
            continue
        least = summary[norm]["min_distance"]
        a, b = summary[norm]["pair"]
        apart, half = (radius(norm, value, summary) for value in (least, least / 2))
        text = (
            f"Rows {a} and {b} differ in label and are {'R = ' * (norm == 'l2')}{apart} apart. "
            f"At ε = {half} or more, no classifier is robustly right on every sample."
        )
        if norm in ceiling:
            most, many = (radius(norm, ceiling[norm][f"epsilon_{share}"], summary) for share in (99, 95))
            text += f" The data does not rule out 99% robust accuracy below ε = {most}, nor 95% below {many}."
        yield Answer(f"Room in {name}", text, "exact")
    for entry in ceiling.get("requested", ()):
        exact = entry["at_most"] == entry["at_least"]
        value = (
            percent(entry["at_most"])
            if exact
            else f"between {percent(entry['at_least'])} and {percent(entry['at_most'])}"
        )
        text = (
            f"The best robust accuracy on these samples is {value} ({counted(entry['edges'], 'conflict')}"
            f"{'' if entry['whole_graph'] else '; the upper bound is from a subgraph'}). "
            f"Always answering the largest class gives {percent(ceiling['largest_class_share'])}."
        )
        yield Answer(
            f"At {NORMS[entry['norm']]} ε = {radius(entry['norm'], entry['epsilon'], summary)}",
            text,
            "exact" if exact else "bounds",
        )


def _hull(summary: Json) -> Iterator[Answer]:
    if hull := summary.get("hull"):
        k = hull["neighbors"]
        whole = k == "all" or k >= summary["data"]["class_sizes"][hull["class"]]
        text = (
            f"Row {hull['sample']} is R* = {number(hull['min_distance'])} in L2 from the hull of "
            f"{'the whole of' if whole else 'its nearest samples of'} class {hull['class']} (k = {k}; the median is "
            f"{number(hull['median_distance'])}). Training at R* or more reaches into another class, and the robust "
            f"radius R*/2 is {number(hull['robust_radius'])}. Critical pairs: {hull['local_critical']:,} locally, "
            f"{hull['global_critical']:,} globally. Samples inside another class's hull: "
            f"{percent(hull['inside_share'])}."
        )
        yield Answer("Hull margin", text, "upper bound" if hull["unconverged"] else "exact")


def _perception(summary: Json) -> Iterator[Answer]:
    if not (found := summary.get("perception")):
        return
    margin = found["conceptual_margin"]
    a, b = found["pair"]
    if margin == "inf":
        text = "No chain of unnoticeable changes joins two classes"
    else:
        text = f"It takes {counted(margin, 'unnoticeable change')} to turn row {a} into row {b}, of another class"
    text += f" (observer {found['observer']}). The data is " + (
        "perceptually regular" if found["regular"] else "not perceptually regular"
    )
    text += f", and allows generalisation to order {number(found['max_order'])}." if found["max_order"] else "."
    yield Answer("Conceptual margin", text, "exact")


def _against(summary: Json) -> Iterator[Answer]:
    if not (found := summary.get("against")):
        return
    text = (
        f"Of {counted(found['samples'], 'held-out sample')}, {found['exact_leaks']:,} are also in the training set "
        f"({found['conflicting_leaks']:,} with another label), and {found['near_leaks']:,} more are within "
        f"{number(found['near_leak_distance'])} of it in L2. {percent(found['l2']['nearer_other_share'])} are nearer "
        "to another class than to their own."
    )
    yield Answer("Held-out set", text, "exact")
    if (cover := found.get("perception")) and cover["order"] is not None:
        low, high = map(percent, cover["coverage_interval"])
        text = (
            f"{percent(cover['coverage'])} ({low} to {high}) of them lie within {number(cover['order'])} steps of "
            "the training set, "
        )
        bound = number(cover["coherence_bound"])
        text += (
            f"so the theory bounds the failure rate only by {bound}, which says nothing."
            if cover["coverage"] < 0.05
            else f"so a classifier that generalises that far fails at a rate of at most {bound}."
        )
        yield Answer("Perceptual coverage", text, "estimate")
