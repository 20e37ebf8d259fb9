"""The best robust accuracy that any classifier could reach: as a band over all radii, and at each --epsilon.

Each radius is kept as an entry of its own, so none is computed twice. The summary lists those of the latest call.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.notes import Note, note
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.data.labelled import LabelledData
from wiggleroom.engine.part import Audit, Output, Part
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.conflicts.band import Band, band, list_room
from wiggleroom.geometry.conflicts.graph import edge_room
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.entry import UNLIMITED, Entry
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result
from wiggleroom.results.schema import AtRadius, Section
from wiggleroom.robustness import separation

_ORDERS = {"l2": 2.0, "linf": np.inf}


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


def _compute_ceiling(audit: Audit, runner: Runner) -> Output:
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
        return separation.linf_search(features, labels, None, runner)[0]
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


CEILING_PART = Part(
    name="ceiling",
    compute=_compute_ceiling,
    sections=(L2Ceiling, LinfCeiling),
    needs=("l2", "linf"),
    extent=lambda audit: list_room(len(audit.data), audit.runner.memory),  # A band made without lists has 0.
)


class CeilingAt(AtRadius):
    edges: Annotated[int, "How many pairs of samples are in conflict."]
    at_most: Annotated[float, "No classifier is robustly right on a greater share."]
    at_least: Annotated[float, "One classifier is robustly right on this share."]
    whole_graph: Annotated[bool, "Whether at_most is from all the conflicts, or only from those that fit in memory."]


class Radii(Section):
    place = "ceiling"
    largest_class_share: Annotated[float, "The accuracy of always answering the largest class."]
    requested: Annotated[tuple[CeilingAt, ...], "One for each --epsilon of the latest call, in its order."]


def _compute_radii(audit: Audit, runner: Runner) -> Output:
    requested = tuple(remembered_ceiling(epsilon, audit.data, audit, runner) for epsilon in audit.settings.epsilons)
    notes = [_loose_note(found) for found in requested if not found.whole_graph]
    largest = np.bincount(audit.data.labels).max() / len(audit.data)
    return Output(sections=[Radii(largest_class_share=largest, requested=requested)], notes=notes)


def _loose_note(found: CeilingAt) -> Note:
    text = (
        f"At {found.norm}:{found.epsilon:g} the conflict graph has {found.edges:,} edges, more than the "
        "memory budget holds, so the bounds are from a subgraph and the ceiling's band. They are valid, but may "
        "be loose; a larger --memory can tighten them."
    )
    return note("loose ceiling", text, norm=found.norm, epsilon=found.epsilon)


def remembered_ceiling(epsilon: Epsilon, data: LabelledData, audit: Audit, runner: Runner) -> CeilingAt:
    """A bound from a subgraph serves again only while there is no room for a larger one."""
    name = f"radii/{epsilon}" if data is audit.data else f"radii/held-out/{epsilon}"
    room = edge_room(runner.memory)
    stored = audit.result.entries.get(name)
    if stored is not None and stored.extent >= room:
        return CeilingAt.model_validate(stored.details)
    found = _at_radius(epsilon, data, runner)
    if not found.whole_graph:
        found = _within_band(found, _band(epsilon.norm, data, audit, runner))
    audit.result.add(name, Entry(details=found.as_json(), extent=UNLIMITED if found.whole_graph else room))
    return found


def _at_radius(epsilon: Epsilon, data: LabelledData, runner: Runner) -> CeilingAt:
    step = runner.step(f"{epsilon.norm}-{float(epsilon.radius)!r}", f"Conflicts at {epsilon}")
    found = bracket(data.features.values, data.labels, epsilon.reach(data.features.scale), step)
    assert found is not None  # Nothing is protected.
    return CeilingAt(
        norm=epsilon.norm,
        epsilon=float(epsilon.radius),
        edges=found.edges,
        at_most=found.at_most / len(data),
        at_least=found.kept.sum() / len(data),
        whole_graph=found.complete,
    )


def _band(norm: str, data: LabelledData, audit: Audit, runner: Runner) -> Band:
    name = f"ceiling-{norm}" if data is audit.data else f"ceiling-held-out-{norm}"
    return Band(**audit.result.arrays(name) or audit.shared(name, lambda: ceiling_curve(data, norm, runner.step(name))))


def _within_band(found: CeilingAt, band: Band) -> CeilingAt:
    """The ceiling never rises with the radius, so the band's radii on either side bound it too."""
    at_most = band.at_most[band.epsilon <= found.epsilon].min(initial=found.at_most)
    at_least = band.at_least[band.epsilon >= found.epsilon].max(initial=found.at_least)
    return found.changed(at_most=float(at_most), at_least=float(at_least))


RADII_PART = Part(
    name="radii",
    compute=_compute_radii,
    sections=(Radii,),
    selectable=False,
    joins=lambda audit: bool(audit.settings.epsilons) or audit.has("ceiling") or audit.has("radii"),
    after=("ceiling",),
    cached=False,
)
