"""Proves radii for a seeded sample: by the hull classifier in L2, and by the nearest neighbour in L∞."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.linf.few_queries import own_and_other
from wiggleroom.geometry.soft.batches import in_batches
from wiggleroom.geometry.soft.certificates import certified, left_out_queries
from wiggleroom.geometry.soft.hulls import SoftHulls
from wiggleroom.geometry.soft.nearest_class import Queries
from wiggleroom.geometry.soft.radius_search import UNBOUNDED, Goal
from wiggleroom.geometry.soft.softness import Choice, softened_by_choice

_TOLERANCE = 5e-3
_AT_A_TIME = 4096
HULL = "hull"
NEAREST = "nearest neighbour"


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
