"""The ceiling at each --epsilon, from the whole conflict graph.

Each radius is kept as an entry of its own, so none is computed twice. The summary lists those of the latest call.
"""

from typing import Annotated

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom.auditing.estimate import chebyshev_cost, l2_cost
from wiggleroom.auditing.part import Audit, Cost, Output, Part
from wiggleroom.auditing.parts.ceiling import ceiling_curve
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.conflicts.band import Band
from wiggleroom.geometry.conflicts.graph import edge_room
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.entry import UNLIMITED, Entry
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.schema.section import AtRadius, Section


class CeilingAt(AtRadius):
    edges: Annotated[int, "How many pairs of samples are in conflict."]
    at_most: Annotated[float, "No classifier is robustly right on a greater share."]
    at_least: Annotated[float, "One classifier is robustly right on this share."]
    whole_graph: Annotated[bool, "Whether at_most is from all the conflicts, or only from those that fit in memory."]


class Radii(Section):
    place = "ceiling"
    largest_class_share: Annotated[float, "The accuracy of always answering the largest class."]
    requested: Annotated[tuple[CeilingAt, ...], "One for each --epsilon of the latest call, in its order."]


def _compute(audit: Audit, runner: Runner) -> Output:
    requested = tuple(remembered_ceiling(epsilon, audit.data, audit, runner) for epsilon in audit.settings.epsilons)
    notes = [
        f"At {found.norm}:{found.epsilon:g} the conflict graph has {found.edges:,} edges, more than the "
        "memory budget holds, so the bounds are from a subgraph and the ceiling's band. They are valid, but may "
        "be loose; a larger --memory can tighten them."
        for found in requested
        if not found.whole_graph
    ]
    largest = np.bincount(audit.data.labels).max() / len(audit.data)
    return Output(sections=[Radii(largest_class_share=largest, requested=requested)], notes=notes)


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


def _cost(audit: Audit) -> Cost:
    """Of finding the conflicts once. How many there are, which decides the rest, is not known before."""
    total = Cost()
    for epsilon in audit.settings.epsilons:
        if f"radii/{epsilon}" not in audit.result.entries:
            total = total.then(l2_cost(audit, Request()) if epsilon.norm == "l2" else chebyshev_cost(audit))
    return total


PART = Part(
    name="radii",
    compute=_compute,
    sections=(Radii,),
    selectable=False,
    joins=lambda audit: bool(audit.settings.epsilons) or audit.has("ceiling") or audit.has("radii"),
    after=("ceiling",),
    cached=False,
    cost=_cost,
)
