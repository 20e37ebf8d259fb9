"""The verdict on robustness: what is within reach, what is out of reach, and a distance to compare them with."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from wiggleroom._core.errors import counted
from wiggleroom._core.types import Arrays
from wiggleroom.auditing.parts.duplicates import Duplicates
from wiggleroom.auditing.parts.floor import Floor, FloorAt, held_out_ceiling
from wiggleroom.auditing.parts.l2 import L2
from wiggleroom.auditing.parts.linf import Linf
from wiggleroom.auditing.parts.radii import CeilingAt
from wiggleroom.report.findings import Finding
from wiggleroom.report.room_statements import Standing, proved_reach, requested_radii, standing
from wiggleroom.report.wording import rough_number, rough_percent, typed_radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary

_GOAL = 0.95  # the accuracy to speak of, where none is proved


def room_findings(result: Result) -> Iterator[Finding]:
    asked = requested_radii(result)
    sentences = [*_reach(result), *_yardstick(result, {ceiling.norm for ceiling, _ in asked})]
    if not sentences and not asked:
        return
    points = [_at_radius(ceiling, floor, result) for ceiling, floor in asked]
    text = " ".join(sentences) or "The best that any model can do under attack:"
    yield Finding("Robustness", text, ["ceiling"], points, points_are_examples=False)


def _reach(result: Result) -> Iterator[str]:
    floor = result.find(Floor)
    is_held_out = floor is not None and floor.set == "held-out"
    curve = held_out_ceiling(result, "l2") if is_held_out else result.arrays("ceiling-l2")
    proved = proved_reach(result)
    if floor is not None and proved is not None:
        sample = counted(floor.samples, "test sample" if is_held_out else "sample")
        text = (
            f"{rough_percent(proved.accuracy, math.floor)} accuracy is within reach if an attacker may move each "
            f"{_noun(result)} by {rough_number(proved.radius, math.floor)} (proved on {sample})"
        )
        limit = _out_of_reach_from(curve, proved.accuracy - 0.01)  # The accuracy is shown rounded down.
        yield f"{text}." if limit is None else f"{text}, and out of reach from {limit}."
        return
    if floor is not None:
        yield "Our proofs do no better here than always answering the largest class."
    if limit := _out_of_reach_from(curve, _GOAL):
        yield f"{_GOAL:.0%} accuracy is out of reach {_under_attack(limit, result)}."
    elif not curve and (closest := result.find(L2) or result.find(Linf)):
        limit = rough_number(closest.min_distance / 2, math.ceil)
        yield f"100% accuracy is out of reach {_under_attack(limit, result)}."


def _under_attack(size: str, result: Result) -> str:
    if size == "0":
        if result[Duplicates].indistinct_samples:
            return "on these features, even with no attack, as they are equal for samples of different classes"
        return "even with no attack, as copies disagree on their label"
    return f"if an attacker may move each {_noun(result)} by {size}"


def _out_of_reach_from(curve: Arrays, accuracy: float) -> str | None:
    beyond = np.flatnonzero(curve["at_most"] < accuracy).tolist() if curve else []
    return rough_number(float(curve["epsilon"][beyond[0]]), math.ceil) if beyond else None


def _yardstick(result: Result, norms_asked: set[str]) -> Iterator[str]:
    l2, linf = result.find(L2), result.find(Linf)
    distances = [(rough_number(l2.median_distance), "l2")] if l2 else []
    if linf and (l2 is None or "linf" in norms_asked):
        in_levels = result[DataSummary].scale == 255
        median = linf.median_distance
        distances.append((f"{median * 255:.0f}/255" if in_levels else rough_number(median), "linf"))
    if distances:
        (distance, norm), *others = distances
        units = ", and ".join([f"in {norm}", *(" in ".join(other) for other in others)])
        yield f"For scale, a typical {_noun(result)} is {distance} from another class ({units})."


def _noun(result: Result) -> str:
    return "sample" if result[DataSummary].embedding is None else "embedding"


def _at_radius(ceiling: CeilingAt, floor: FloorAt | None, result: Result) -> str:
    radius = typed_radius(ceiling.norm, ceiling.epsilon, result[DataSummary])
    at_most = rough_percent((floor or ceiling).at_most, math.ceil)
    if floor is None:
        return f"{radius} lets any model keep at most {at_most}"
    found = standing(floor, result)
    proved = rough_percent(max(floor.certified, result[Floor].largest_class_share), math.floor)
    if found is Standing.OUT_OF_REACH:
        return f"{radius} is out of reach: any model keeps at most {at_most}"
    if found is Standing.OPEN:
        return f"{radius} is an open question: {proved} proved, {at_most} at most"
    return f"{radius} is within reach: {proved} proved, {at_most} at most"
