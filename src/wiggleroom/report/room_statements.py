"""For each radius, one sentence that decides: out of reach, within reach, or open."""

from __future__ import annotations

import math
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import counted, listing
from wiggleroom.auditing.certifying import Certified, classifiers
from wiggleroom.auditing.parts.against import Against
from wiggleroom.auditing.parts.floor import Floor, FloorAt, proofs_of, share_interval
from wiggleroom.auditing.parts.radii import CeilingAt, Radii
from wiggleroom.report.wording import NORMS, Statement, agreeing, number, percent, radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.probe import Probes

_NEAR = 0.05  # Within so many points of the accuracy with no attack, little is lost.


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
