"""For each radius, one sentence that decides: out of reach, within reach, or open."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from wiggleroom._core.errors import counted, listing
from wiggleroom.auditing.certifying import Certified, classifiers
from wiggleroom.auditing.parts.against import Against
from wiggleroom.auditing.parts.floor import Floor, FloorAt, proofs_of, share_interval
from wiggleroom.report.wording import NORMS, Statement, number, percent, radius
from wiggleroom.results.result import Result
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.probe import Probes

_NEAR = 0.05  # Within so many points of the accuracy with no attack, little is lost.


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
    for found in floor.requested:
        yield Statement(f"Verdict, {_at(found.norm, found.epsilon, result)}", _verdict(found, floor, result), "bounds")


def models_against_floor(result: Result, names: list[str]) -> Iterator[Statement]:
    """Where each of these models stands against the floor, at every radius at which it was attacked."""
    floor = result.find(Floor)
    for norm in NORMS if floor else ():
        assert floor is not None
        for name, accuracies in attacked_models(result, floor.set, norm).items():
            for epsilon, accuracy in list(accuracies.items())[1:] if name in names else ():
                hits = max(int(np.sum(one.radii > epsilon)) for one in _classifiers(result, norm))
                low, high = share_interval(hits, floor.samples, set_size(result))
                proved = f"{percent(hits / floor.samples)} ({percent(low)} to {percent(high)})"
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
    radii = np.sort(proofs_of(result).hull_l2)[::-1]
    kept = math.ceil((floor.accuracy - _NEAR) * floor.samples - 1e-9)
    if floor.accuracy <= floor.largest_class_share or kept < 1:
        trivial = percent(floor.largest_class_share)
        return f"{text}. Always answering the largest class gives {trivial}, so it shows little here."
    text += f", and is proved to keep {percent(kept / floor.samples)} "
    text += f"against every attack below L2 ε = {number(radii[kept - 1])}."
    if floor.latent_depth is not None and floor.latent_depth.median:
        text += (
            f" Half of the images keep their label through {counted(floor.latent_depth.median, 'unnoticeable change')}."
        )
    return text


def _verdict(found: FloorAt, floor: Floor, result: Result) -> str:
    low, high = found.interval
    interval = "" if low == high else f" ({percent(low)} to {percent(high)})"
    proved = f"{percent(found.certified)}{interval}, which the {found.classifier} classifier is proved to keep"
    ceiling = f"{percent(found.at_most)} on the {floor.set} set"
    trivial = floor.largest_class_share
    models = attacked_models(result, floor.set, found.norm)
    behind = [
        f"{name} (at most {percent(by_radius[found.epsilon])})"
        for name, by_radius in models.items()
        if by_radius.get(found.epsilon, 1) < low
    ]
    if behind and low > trivial:
        shortfall = f"{listing(behind)} {'falls' if len(behind) == 1 else 'fall'} short of {proved}"
        return f"Within reach, so the model is the limit: {shortfall}; the ceiling is {ceiling}."
    if found.at_most < floor.accuracy - _NEAR or found.at_most <= trivial + 1e-9:
        unattacked = percent(max(floor.accuracy, trivial))
        return f"Out of reach: no classifier keeps more than {ceiling}, against {unattacked} with no attack."
    if found.certified >= floor.accuracy - _NEAR and low > trivial:
        return f"Within reach: {proved}, so a model that keeps less is the limit; the ceiling is {ceiling}."
    if found.certified <= trivial:
        proved = f"{percent(trivial)}, which always answering the largest class keeps"
    return f"Open between {proved}, and the ceiling of {ceiling}."
