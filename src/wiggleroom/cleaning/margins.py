"""Drops a small set of samples, so that no two of different classes are left within some distance."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError, counted, whole_number
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.geometry.conflicts.graph import Reach
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.perception.nearest import seen
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result
from wiggleroom.robustness.perception import observer_of

_TOTAL_WEIGHT = 2**28


class Target(NamedTuple):
    reason: str
    values: Array
    reach: Reach


class MarginReached(Record):
    reason: str
    dropped: int
    lower_bound: int  # No choice could drop fewer.
    edges: int
    whole_graph: bool


def targets(result: Result, epsilons: tuple[Epsilon, ...], steps: int | None, memory: int) -> list[Target]:
    if not epsilons and steps is None:
        return []
    features = result.data.features
    found = [Target(f"conflict at {epsilon}", features.values, epsilon.reach(features.scale)) for epsilon in epsilons]
    if steps is None:
        return found
    steps = whole_number(steps, "--steps")
    observer = observer_of(result)
    if observer is None:
        raise InputError("--steps needs images with values in [0, 1], and the audited data has none.")
    view = seen(features.values, features.scale, observer, memory)
    reach = Reach(math.inf, math.nextafter(steps - 1, 0), view.gaps)
    return [*found, Target(f"fewer than {counted(steps, 'step')} from another class", view.values, reach)]


def reach_margin(
    target: Target, labels: Array, reasons: Array, protected: Array, decided: Array, balance: bool, runner: Runner
) -> MarginReached:
    """Adds to `reasons` the samples to drop. Neither the `protected` nor the `decided` are among them."""
    left = reasons == ""
    if not left.any():
        raise InputError("No samples are left to reach a margin with.")
    sizes = np.maximum(np.bincount(labels), 1)  # Relabelling may have emptied a class.
    weights = np.maximum(np.rint(_TOTAL_WEIGHT / len(sizes) / sizes), 1).astype(np.int32)[labels]
    found = bracket(
        target.values,
        np.where(left, labels, -1),
        target.reach,
        runner.step("clean", "Finding conflicts"),
        weights=weights if balance and np.ptp(sizes) else None,
        protected=(protected | decided) & left,
    )
    if found is None and (decided & left).any():
        others = " or with the protected classes" if protected.any() else ""
        raise InputError(
            f"Samples that the decisions keep or relabel are in conflict with each other{others} ({target.reason}), "
            "and no rule may drop them. Ask for less, or take those decisions back."
        )
    if found is None:
        raise InputError(
            f"The protected classes are in conflict with each other ({target.reason}). Protect fewer, or ask for less."
        )
    dropped = left & ~found.kept
    reasons[dropped] = target.reason
    return MarginReached(
        reason=target.reason,
        dropped=int(dropped.sum()),
        lower_bound=math.ceil(left.sum() - found.at_most),
        edges=found.edges,
        whole_graph=found.complete,
    )
