"""The robust accuracy that is proved to be within reach, by a classifier that needs no training.

The proofs for each set, sample size and softness are an entry of their own, so none is computed twice. The summary
shows those of the latest call, at its radii.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.data.labelled import LabelledData
from wiggleroom.engine.part import Audit, Output, Part
from wiggleroom.findings.copies.finding import copy_groups
from wiggleroom.geometry.linf.few_queries import own_and_other
from wiggleroom.geometry.soft.batches import in_batches
from wiggleroom.geometry.soft.certificates import certified, left_out_queries
from wiggleroom.geometry.soft.hulls import SoftHulls
from wiggleroom.geometry.soft.nearest_class import Queries
from wiggleroom.geometry.soft.radius_search import UNBOUNDED, Goal
from wiggleroom.geometry.soft.softness import Choice, softened_by_choice
from wiggleroom.perception.observer import steps_within
from wiggleroom.results.data_sets import HELD_OUT
from wiggleroom.results.entry import Entry
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result
from wiggleroom.results.schema import AtRadius, Section
from wiggleroom.robustness.ceiling import ceiling_curve, remembered_ceiling
from wiggleroom.robustness.perception import observer_of

_TOLERANCE = 5e-3
_AT_A_TIME = 4096
HULL = "hull"
NEAREST = "nearest neighbour"
_DEFAULT_SAMPLES = 300


class Proofs(NamedTuple):
    """One entry for each sample. A radius is 0 where the classifier is wrong."""

    rows: Array
    hull_right: Array
    hull_l2: Array
    nearest_right: Array
    nearest_linf: Array


class Certified(NamedTuple):
    classifier: str
    right: Array
    radii: Array


def classifiers(proofs: Proofs, norm: str, features: int) -> list[Certified]:
    """Those that have proofs in this norm. An L∞ ball lies within the L2 ball of √d times its radius."""
    if norm == "l2":
        return [Certified(HULL, proofs.hull_right, proofs.hull_l2)]
    return [
        Certified(HULL, proofs.hull_right, proofs.hull_l2 / np.sqrt(features)),
        Certified(NEAREST, proofs.nearest_right, proofs.nearest_linf),
    ]


def prove(
    data: LabelledData,
    held_out: LabelledData | None,
    groups: Array,
    count: int | None,
    softness: float | None,
    runner: Runner,
) -> tuple[Proofs, float]:
    """The proofs and the softness. With no held-out set, each sample's group is left out of its own class."""
    source = data if held_out is None else held_out
    chosen = np.sort(np.random.default_rng(0).permutation(len(source))[:count])
    features = data.features
    hulls = SoftHulls.of(features.values, features.scale, data.labels, groups, runner.memory)
    if softness is None:
        choice = softened_by_choice(hulls, runner, chosen if held_out is None else None)
    else:
        choice = Choice(softness, hulls.softened(softness))
    goal = Goal((0.0, 1.0) if data.is_picture else UNBOUNDED, tolerance=_TOLERANCE, witnesses=False)
    labels = source.labels_among(data.classes)
    shares = []
    for top in range(0, len(chosen), _AT_A_TIME):
        some = chosen[top : top + _AT_A_TIME]
        points = source.features.take(some, np.float64).reshape(len(some), -1)
        queries = (
            left_out_queries(hulls, some)._replace(points=points) if held_out is None else Queries(points, labels[some])
        )
        found = in_batches(partial(certified, goal), choice.hulls, queries, runner.step(f"hull{top}", "Proving radii"))
        nearest = _nearest_neighbour(data, groups, queries, runner.step(f"nearest{top}", "Proving radii in L∞"))
        shares.append((source.rows[some], found["predicted"] == queries.labels, found["lower"], *nearest))
    return Proofs(*map(np.concatenate, zip(*shares, strict=True))), choice.softness


def _nearest_neighbour(data: LabelledData, groups: Array, queries: Queries, runner: Runner) -> tuple[Array, Array]:
    """A move of less than half the lead cannot bring another class as near as the own."""
    assert queries.labels is not None
    scale = data.features.scale
    left_out = np.full(len(queries.points), -1) if queries.left_out is None else queries.left_out
    points = queries.points * scale
    own, other = own_and_other(data.features.values, data.labels, groups, points, queries.labels, left_out, runner).T
    leads = other - own - 1e-14 * (other + np.abs(points).max(axis=1))
    return leads > 0, np.maximum(leads, 0) / (2 * scale)


class FloorAt(AtRadius):
    classifier: Annotated[str, "hull, or in L∞ nearest neighbour if that proves more."]
    accuracy: Annotated[float, "That classifier's accuracy with no attack."]
    certified: Annotated[float, "The share of the sample on which it is proved right within the radius."]
    interval: Annotated[tuple[float, float], "The 95% interval of that share in the whole set."]
    at_most: Annotated[float, "The ceiling of the whole set that the sample was drawn from."]


class ProvedDepth(Record):
    min: Annotated[int, "The least over the samples, with 0 for a wrong prediction."]
    median: Annotated[int, "The median."]


class Floor(Section):
    place = "floor"
    set: Annotated[Literal["training", "held-out"], "The set that the sample was drawn from."]
    samples: Annotated[int, "The size of that sample."]
    softness: Annotated[float, "λ of the hull classifier."]
    accuracy: Annotated[float, "Its accuracy with no attack."]
    largest_class_share: Annotated[float, "The accuracy of always answering that set's largest class."]
    requested: Annotated[tuple[FloorAt, ...], "One for each --epsilon of the latest call, in its order."]
    latent_depth: Annotated[ProvedDepth | None, "Lower bounds on its latent depth, for images."] = None


class _Asked(Record):
    """A call that does not give one of these keeps the folder's."""

    is_held_out: bool = False
    samples: int | Literal["all"] = _DEFAULT_SAMPLES
    softness: float | Literal["auto"] = "auto"

    @property
    def name(self) -> str:
        parts = ("held-out" if self.is_held_out else "training", self.samples, str(self.softness).replace("+", ""))
        return "floor-" + "-".join(map(str, parts))


def proofs_of(result: Result) -> Proofs:
    return Proofs(**result.arrays(_Asked.model_validate(result.entries["floor"].details).name))


def held_out_ceiling(result: Result, norm: str) -> Arrays:
    return result.arrays(f"ceiling-held-out-{norm}")


def share_interval(hits: int, samples: int, among: int) -> tuple[float, float]:
    """A sample that is the whole set leaves nothing to estimate."""
    low, high = (hits / samples,) * 2 if samples == among else clopper_pearson(hits, samples)
    return low, high


def _asked(audit: Audit) -> _Asked:
    stored = audit.result.entries.get("floor")
    given = {"samples": audit.settings.floor_samples, "softness": audit.settings.softness}
    asked = _Asked.model_validate(stored.details if stored else {})
    asked = asked.changed(**{name: value for name, value in given.items() if value is not None})
    return asked.changed(is_held_out=HELD_OUT in audit.result.entries)


def _compute(audit: Audit, runner: Runner) -> Output:
    asked = _asked(audit)
    held_out = audit.result.held_out
    source = audit.data if held_out is None else held_out
    if asked.name not in audit.result.entries:
        audit.result.add(asked.name, _proved(asked, audit, held_out, runner.step(asked.name)))
    if held_out is not None and "floor/held-out-ceiling" not in audit.result.entries:
        curves = {
            f"ceiling-held-out-{norm}": ceiling_curve(held_out, norm, runner.step(f"held-out-{norm}"))
            for norm in ("l2", "linf")
        }
        audit.result.add("floor/held-out-ceiling", Entry(arrays=curves))
    proofs = Proofs(**audit.result.arrays(asked.name))
    record = Floor(
        set="training" if held_out is None else "held-out",
        samples=len(proofs.rows),
        softness=audit.result.entries[asked.name].details["softness"],
        accuracy=proofs.hull_right.mean(),
        largest_class_share=np.bincount(source.labels).max() / len(source),
        requested=tuple(_at(epsilon, proofs, source, audit, runner) for epsilon in audit.settings.epsilons),
        latent_depth=_depth(proofs, source, audit),
    )
    return Output(sections=[record], details=asked.as_json())


def _proved(asked: _Asked, audit: Audit, held_out: LabelledData | None, runner: Runner) -> Entry:
    count = None if asked.samples == "all" else asked.samples
    softness = None if asked.softness == "auto" else asked.softness
    proofs, softness = prove(audit.data, held_out, copy_groups(audit), count, softness, runner)
    return Entry(arrays={asked.name: proofs._asdict()}, details={"softness": softness})


def _at(epsilon: Epsilon, proofs: Proofs, source: LabelledData, audit: Audit, runner: Runner) -> FloorAt:
    radius = float(epsilon.radius)
    candidates = classifiers(proofs, epsilon.norm, source.features.count)
    best = max(candidates, key=lambda candidate: np.sum(candidate.radii > radius))
    hits = int(np.sum(best.radii > radius))
    return FloorAt(
        norm=epsilon.norm,
        epsilon=radius,
        classifier=best.classifier,
        accuracy=best.right.mean(),
        certified=hits / len(proofs.rows),
        interval=share_interval(hits, len(proofs.rows), len(source)),
        at_most=remembered_ceiling(epsilon, source, audit, runner).at_most,
    )


def _depth(proofs: Proofs, source: LabelledData, audit: Audit) -> ProvedDepth | None:
    observer = observer_of(audit.result) if audit.data.is_picture and source.is_picture else None
    if observer is None or (observer.lattice and source.features.values.dtype != np.uint8):
        return None
    depths = [
        steps_within(observer, source.features.take(position, np.float64), radius) if radius else 0
        for position, radius in zip(source.positions(proofs.rows), proofs.hull_l2, strict=True)
    ]
    return ProvedDepth(min=min(depths), median=int(np.quantile(depths, 0.5, method="lower")))


FLOOR_PART = Part(
    name="floor",
    compute=_compute,
    sections=(Floor,),
    joins=lambda audit: audit.has("floor"),
    needs=("copies",),
    after=("perception", "observer"),
    cached=False,
    options=("floor_samples", "softness"),
)
