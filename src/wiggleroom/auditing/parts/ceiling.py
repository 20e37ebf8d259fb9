"""The best robust accuracy that any classifier could reach, as a band over all radii."""

from typing import Annotated

import numpy as np

from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.auditing.part import Audit, Output, Part
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.conflicts.band import band
from wiggleroom.results.schema.section import Section

_CURVE_POINTS = 128


class ConflictFree(Record):
    epsilon_100: Annotated[float, "Below this radius no sample is in a conflict."]
    epsilon_99: Annotated[float, "Below this, 99% are in none."]
    epsilon_95: Annotated[float, "Below this, 95%."]
    epsilon_50: Annotated[float, "Below this, half."]


class Ceiling(ConflictFree, Section):
    by_class: Annotated[dict[str, ConflictFree], "The same for one class's samples."]


class L2Ceiling(Ceiling):
    place = "ceiling.l2"


class LinfCeiling(Ceiling):
    place = "ceiling.linf"


CEILINGS: dict[str, type[Ceiling]] = {"l2": L2Ceiling, "linf": LinfCeiling}


def _compute(audit: Audit, _: Runner) -> Output:
    sections = []
    curves = {}
    for norm, section in CEILINGS.items():
        nearest = audit.nearest(norm)
        by_class = _by_class(nearest.distance, audit.data)
        sections.append(section(**dict(_conflict_free(nearest.distance)), by_class=by_class))
        curves[f"ceiling-{norm}"] = _curve(nearest)
    return Output(sections=sections, arrays=curves)


def _conflict_free(distances: Array) -> ConflictFree:
    ordered = np.sort(distances)

    def radius(share: int) -> float:
        return float(ordered[len(ordered) * (100 - share) // 100] / 2)

    return ConflictFree(epsilon_100=radius(100), epsilon_99=radius(99), epsilon_95=radius(95), epsilon_50=radius(50))


def _by_class(distances: Array, data: LabelledData) -> dict[str, ConflictFree]:
    classes = Classes.of(data.labels)
    return {name: _conflict_free(distances[classes.of_class(number)]) for number, name in enumerate(data.classes)}


def _curve(nearest: Nearest) -> Arrays:
    epsilons = np.linspace(0, 0.525 * np.quantile(nearest.distance, 0.99) or 1, _CURVE_POINTS)
    at_least, at_most = band(nearest, epsilons)
    return {"epsilon": epsilons, "at_least": at_least, "at_most": at_most}


PART = Part(name="ceiling", compute=_compute, sections=(L2Ceiling, LinfCeiling), needs=("l2", "linf"))
