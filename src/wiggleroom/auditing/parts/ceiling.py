"""The best robust accuracy that any classifier could reach, as a band over all radii."""

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts import linf
from wiggleroom.auditing.rates import step_seconds
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.conflicts.band import Band, band, list_room
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.result import Result
from wiggleroom.results.schema.section import Section

_ORDERS = {"l2": 2.0, "linf": np.inf}
_LISTED = (4096, 32768)  # About so many samples get lists.
_STEPS_PER_LISTED = 25_000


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


def _compute(audit: Audit, runner: Runner) -> Output:
    sections = []
    curves = {}
    for norm, section in CEILINGS.items():
        nearest = audit.nearest(norm)
        by_class = _by_class(nearest.distance, audit.data)
        sections.append(section(**dict(_conflict_free(nearest.distance)), by_class=by_class))
        curves[f"ceiling-{norm}"] = ceiling_curve(audit.data, norm, runner, nearest)
    return Output(sections=sections, arrays=curves)


def _conflict_free(distances: Array) -> ConflictFree:
    ordered = np.sort(distances)

    def radius(share: int) -> float:
        return float(ordered[len(ordered) * (100 - share) // 100] / 2)

    return ConflictFree(epsilon_100=radius(100), epsilon_99=radius(99), epsilon_95=radius(95), epsilon_50=radius(50))


def _by_class(distances: Array, data: LabelledData) -> dict[str, ConflictFree]:
    classes = Classes.of(data.labels)
    return {name: _conflict_free(distances[classes.of_class(number)]) for number, name in enumerate(data.classes)}


def ceiling_curve(data: LabelledData, norm: str, runner: Runner, nearest: Nearest | None = None) -> Arrays:
    """`epsilon`, `at_least` and `at_most` for any set. `nearest` spares the search for other classes' samples."""
    if np.ptp(data.labels) == 0:  # One class has no conflicts.
        return Band(np.array([0.0, 1.0]), np.ones(2), np.ones(2))._asdict()
    if nearest is None:
        nearest = _nearest(data, norm, runner)
    step = runner.step(f"band-{norm}", "Ceiling")
    features = data.features
    return band(features.values, features.scale, data.labels, _ORDERS[norm], nearest, step)._asdict()


def _nearest(data: LabelledData, norm: str, runner: Runner) -> Nearest:
    features = data.features
    labels = np.unique(data.labels, return_inverse=True)[1]  # A held-out set may lack some classes.
    if norm == "linf":
        return linf.search(features, labels, None, runner)[0]
    step = runner.step("l2", "L2 neighbours")
    return euclidean.search(features.values, Classes.of(labels), Request(), step, features.scale).other


def ceiling_table(result: Result, norm: str) -> pd.DataFrame:
    name = norm.strip().lower() if isinstance(norm, str) else None
    if name not in CEILINGS:
        raise InputError(f"The norm is 'l2' or 'linf', not {norm!r}.")
    curve = result.arrays(f"ceiling-{name}")
    if not curve:
        raise InputError("This audit has no ceiling part. Audit with --only ceiling.")
    return pd.DataFrame({column: curve[column] for column in Band._fields})


def _cost(audit: Audit) -> Cost:
    count, features = audit.data.features.values.shape
    listed = min(count, int(np.clip(count // 2, *_LISTED)))
    steps = listed * _STEPS_PER_LISTED + listed**2 * (1 + min(features, 128) / 32)
    return Cost(step_seconds(steps), min(audit.runner.memory, 8000 * listed))


PART = Part(
    name="ceiling",
    compute=_compute,
    sections=(L2Ceiling, LinfCeiling),
    needs=("l2", "linf"),
    extent=lambda audit: list_room(len(audit.data), audit.runner.memory),  # A band made without lists has 0.
    cost=_cost,
)
