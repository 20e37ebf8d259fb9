"""The verdict on robustness: what is within reach, what is out of reach, and what is open."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import agreeing, counted, listing
from wiggleroom._core.types import Arrays
from wiggleroom.display.blocks import Finding
from wiggleroom.display.wording import (
    NORMS,
    Statement,
    number,
    percent,
    radius,
    rough_number,
    rough_percent,
    sample_named,
    typed_radius,
)
from wiggleroom.findings.copies.finding import Duplicates
from wiggleroom.results.probes import Probes
from wiggleroom.results.result import Result
from wiggleroom.results.schema import DataSummary
from wiggleroom.robustness.ceiling import CEILINGS, CeilingAt, Radii
from wiggleroom.robustness.floor import (
    Certified,
    Floor,
    FloorAt,
    classifiers,
    held_out_ceiling,
    proofs_of,
    share_interval,
)
from wiggleroom.robustness.held_out import Against
from wiggleroom.robustness.separation import L2, SEPARATIONS, Linf

_NEAR = 0.05  # Within so many points of the accuracy with no attack, little is lost.
_GOAL = 0.95  # the accuracy to speak of, where none is proved


class Standing(Enum):
    MODEL_IS_THE_LIMIT = auto()
    WITHIN_REACH = auto()
    OPEN = auto()
    OUT_OF_REACH = auto()


class Reach(NamedTuple):
    """The hull classifier keeps this accuracy against every attack below this L2 radius."""

    accuracy: float
    radius: float


class Proved(NamedTuple):
    share: float
    interval: tuple[float, float]


def proved_at(result: Result, which: str, norm: str, epsilon: float) -> Proved | None:
    """The floor at any radius, if it was measured on this set."""
    floor = result.find(Floor)
    if floor is None or floor.set != which or norm not in NORMS:
        return None
    hits = max(int(np.sum(one.radii > epsilon)) for one in _classifiers(result, norm))
    low, high = share_interval(hits, floor.samples, set_size(result))
    return Proved(hits / floor.samples, (low, high))


def proved_reach(result: Result) -> Reach | None:
    """Up to where the floor loses little. None if it does no better there than the largest class."""
    floor = result.find(Floor)
    if floor is None:
        return None
    kept = math.ceil((floor.accuracy - _NEAR) * floor.samples - 1e-9)
    if kept < 1 or kept / floor.samples <= floor.largest_class_share:
        return None
    return Reach(kept / floor.samples, float(np.sort(proofs_of(result).hull_l2)[-kept]))


def requested_radii(result: Result) -> list[tuple[CeilingAt, FloorAt | None]]:
    """For each --epsilon the training set's ceiling, and the floor if there is one."""
    radii, floor = result.find(Radii), result.find(Floor)
    floors = {(found.norm, found.epsilon): found for found in (floor.requested if floor else ())}
    return [(found, floors.get((found.norm, found.epsilon))) for found in (radii.requested if radii else ())]


def standing(found: FloorAt, result: Result) -> Standing:
    floor = result[Floor]
    beats_trivial = found.interval[0] > floor.largest_class_share
    if beats_trivial and _models_behind(found, result):
        return Standing.MODEL_IS_THE_LIMIT
    if found.at_most < floor.accuracy - _NEAR or found.at_most <= floor.largest_class_share + 1e-9:
        return Standing.OUT_OF_REACH
    return Standing.WITHIN_REACH if beats_trivial and found.certified >= floor.accuracy - _NEAR else Standing.OPEN


def set_size(result: Result) -> int:
    """Of the set that the floor's sample was drawn from."""
    return result[Against].samples if result[Floor].set == "held-out" else result[DataSummary].samples


def attacked_models(result: Result, which: str, norm: str) -> dict[str, dict[float, float]]:
    """Each model's accuracy by radius, if it was attacked in this norm on samples of this set."""
    probes = result.find(Probes)
    found = {}
    for name, model in probes.models.items() if probes else ():
        attacks = {attack.epsilon: attack.accuracy for attack in model.attacks or () if attack.norm == norm}
        if attacks and model.set == which:
            found[name] = {0.0: model.accuracy} | attacks
    return found


def floor_statements(result: Result) -> Iterator[Statement]:
    floor = result.find(Floor)
    if floor is None:
        return
    yield Statement("Within reach", _overview(floor, result), "proved on a sample")


def radius_statements(result: Result) -> Iterator[Statement]:
    """One for each --epsilon, with its floor and its ceiling."""
    for ceiling, floor in requested_radii(result):
        is_exact = ceiling.at_most == ceiling.at_least
        low, high = percent(ceiling.at_least), percent(ceiling.at_most)
        caveat = "" if ceiling.whole_graph else "; the upper bound is from a subgraph"
        text = (
            f"The best robust accuracy on the training samples is {high if is_exact else f'between {low} and {high}'} "
            f"({counted(ceiling.edges, 'conflict')}{caveat}). "
            f"Always answering the largest class gives {percent(result[Radii].largest_class_share)}."
        )
        yield Statement(
            f"At {_at(ceiling.norm, ceiling.epsilon, result)}",
            text if floor is None else f"{_verdict(floor, result)} {text}",
            "exact" if is_exact and floor is None else "bounds",
        )


def models_against_floor(result: Result, names: list[str]) -> Iterator[Statement]:
    """Where each of these models stands against the floor, at every radius at which it was attacked."""
    floor = result.find(Floor)
    for norm in NORMS if floor else ():
        assert floor is not None
        for name, accuracies in attacked_models(result, floor.set, norm).items():
            for epsilon, accuracy in list(accuracies.items())[1:] if name in names else ():
                found = proved_at(result, floor.set, norm, epsilon)
                assert found is not None
                low, high = found.interval
                proved = f"{percent(found.share)} ({percent(low)} to {percent(high)})"
                text = f"It keeps at most {percent(accuracy)}, and {proved} is proved to be within reach"
                text += (
                    ", so the model is the limit."
                    if accuracy < low
                    else ", so the floor does not show it to be the limit."
                )
                yield Statement(f"{name} against the floor, {_at(norm, epsilon, result)}", text, "bounds")


def _classifiers(result: Result, norm: str) -> list[Certified]:
    return classifiers(proofs_of(result), norm, math.prod(result[DataSummary].shape))


def _at(norm: str, epsilon: float, result: Result) -> str:
    return f"{NORMS[norm]} ε = {radius(norm, epsilon, result[DataSummary])}"


def _overview(floor: Floor, result: Result) -> str:
    text = (
        f"With no training, the hull classifier is right on {percent(floor.accuracy)} of "
        f"{counted(floor.samples, f'{floor.set} sample')}"
    )
    proved = proved_reach(result)
    if proved is None:
        trivial = percent(floor.largest_class_share)
        return f"{text}. Always answering the largest class gives {trivial}, so it shows little here."
    text += f", and is proved to keep {percent(proved.accuracy)} "
    text += f"against every attack below L2 ε = {number(proved.radius)}."
    if floor.latent_depth is not None and floor.latent_depth.median:
        text += (
            f" Half of the images keep their label through {counted(floor.latent_depth.median, 'unnoticeable change')}."
        )
    return text


def _models_behind(found: FloorAt, result: Result) -> list[str]:
    return [
        f"{name} (at most {percent(by_radius[found.epsilon])})"
        for name, by_radius in attacked_models(result, result[Floor].set, found.norm).items()
        if by_radius.get(found.epsilon, 1) < found.interval[0]
    ]


def _verdict(found: FloorAt, result: Result) -> str:
    floor = result[Floor]
    low, high = found.interval
    interval = "" if low == high else f" ({percent(low)} to {percent(high)})"
    proved = f"{percent(found.certified)}{interval}, which the {found.classifier} classifier is proved to keep"
    ceiling = f"{percent(found.at_most)} on the {floor.set} set"
    trivial = floor.largest_class_share
    match standing(found, result):
        case Standing.MODEL_IS_THE_LIMIT:
            behind = _models_behind(found, result)
            shortfall = f"{listing(behind)} {agreeing(len(behind), 'falls', 'fall')} short of {proved}"
            return f"Within reach, so the model is the limit: {shortfall}; the ceiling is {ceiling}."
        case Standing.OUT_OF_REACH:
            unattacked = percent(max(floor.accuracy, trivial))
            return f"Out of reach: no classifier keeps more than {ceiling}, against {unattacked} with no attack."
        case Standing.WITHIN_REACH:
            return f"Within reach: {proved}, so a model that keeps less is the limit; the ceiling is {ceiling}."
    if found.certified <= trivial:
        proved = f"{percent(trivial)}, which always answering the largest class keeps"
    return f"Open between {proved}, and the ceiling of {ceiling}."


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


def room_statements(result: Result) -> Iterator[Statement]:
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
