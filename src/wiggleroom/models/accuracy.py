"""A model's accuracy under attack, with its 95% interval, and the adversarial examples that the report shows."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Array, Arrays
from wiggleroom.data.labelled import LabelledData, is_image_shape
from wiggleroom.models.attacks.ensemble import Outcome, Target, standard_attack
from wiggleroom.models.attacks.projected_gradient import ATTACK_STEPS, attack, ball
from wiggleroom.models.attacks.threats import Budget, Threat, named_features
from wiggleroom.models.plan import Probe, Tested
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.previews import thumbnails
from wiggleroom.results.probes import AttackedAccuracy

_Z = 1.959964
_MOST_CHANGES = 6


def share_interval(right: Array) -> tuple[float, float]:
    low, high = clopper_pearson(int(right.sum()), len(right))
    return low, high


def balanced_interval(right: Array, truth: Array) -> tuple[float, float]:
    """The classes' own intervals, whose half-widths add in squares."""
    classes = [right[truth == label] for label in np.unique(truth)]
    shares = np.array([one.mean() for one in classes])
    lows, highs = np.transpose([share_interval(one) for one in classes])
    below = np.linalg.norm(shares - lows) / len(classes)
    above = np.linalg.norm(highs - shares) / len(classes)
    return float(shares.mean() - below), float(shares.mean() + above)


def paired_interval(gained: int, lost: int, samples: int) -> tuple[float, float]:
    """Bonett and Price's adjusted Wald interval: one sample is added to each kind of disagreement."""
    up = (gained + 1) / (samples + 2)
    down = (lost + 1) / (samples + 2)
    half_width = _Z * math.sqrt((up + down - (up - down) ** 2) / (samples + 2))
    return max(-1.0, up - down - half_width), min(1.0, up - down + half_width)


class Attacked(NamedTuple):
    records: tuple[AttackedAccuracy, ...] | None  # None where the quick attack has no gradients to follow
    columns: dict[str, pd.Series[str] | pd.Series[bool]]  # of the probe's table
    examples: Arrays


def target_of(probe: Probe, tested: Tested) -> Target:
    plan = probe.plan
    return Target(
        name=probe.name,
        model=probe.model,
        data=plan.result.data,
        test_set=plan.test_set,
        positions=tested.positions,
        truth=tested.truth,
        correct=tested.correct,
        bounds=plan.bounds,
        seed=plan.seed,
        progress=plan.progress,
    )


def attacked(probe: Probe, tested: Tested, target: Target) -> Attacked:
    plan = probe.plan
    if plan.attack == "quick" and not probe.model.differentiable:
        return Attacked(None, {}, {})
    if plan.attack == "quick":
        outcomes = [_quick_attack(probe, tested, target, epsilon) for epsilon in plan.epsilons]
    else:
        outcomes = _standard_attacks(target, plan.threats)

    records = []
    columns: dict[str, pd.Series[str] | pd.Series[bool]] = {}
    examples: Arrays = {}
    for number, (threat, outcome) in enumerate(zip(plan.threats, outcomes, strict=True)):
        records.append(_record(threat, outcome, plan.attack))
        columns[f"robust_{number}"] = pd.Series(outcome.standing, dtype="boolean")
        columns[f"broken_by_{number}"] = pd.Series(outcome.broken_by, dtype="string")
        examples |= {f"attack_{number}_{name}": array for name, array in example_arrays(target, outcome).items()}
    return Attacked(tuple(records), columns, examples)


def _standard_attacks(target: Target, threats: tuple[Threat, ...]) -> list[Outcome]:
    """Radii are taken from the smallest up, since what falls at one also falls at a larger one."""
    outcomes: dict[Threat, Outcome] = {}
    latest: dict[str, Outcome] = {}
    for epsilon in sorted({threat for threat in threats if isinstance(threat, Epsilon)}):
        earlier = latest.get(epsilon.norm)
        start = Outcome.before_any_attack(target) if earlier is None else earlier.carried_over()
        outcomes[epsilon] = latest[epsilon.norm] = standard_attack(target, epsilon, start)
    for budget in (threat for threat in threats if isinstance(threat, Budget)):
        outcomes[budget] = standard_attack(target, budget, Outcome.before_any_attack(target))
    return [outcomes[threat] for threat in threats]


def _quick_attack(probe: Probe, tested: Tested, target: Target, epsilon: Epsilon) -> Outcome:
    outcome = Outcome.before_any_attack(target)
    outcome.masking = target.flaw_of_gradients
    outcome.steps = ATTACK_STEPS
    for batch, x in probe.batches(probe.plan.test_set, tested.positions, f"attack at {epsilon}"):
        start = probe.model.tensor(x)
        columns = torch.as_tensor(tested.columns[batch]).to(start.device)
        region = ball(start, epsilon.norm, float(epsilon.radius), probe.plan.bounds)
        found, points = attack(probe.model.logits, start, columns, region)
        fallen = np.flatnonzero(found.cpu().numpy() & tested.correct[batch])
        outcome.record("gradient", batch.start + fallen, points.cpu().double().numpy().reshape(len(x), -1)[fallen])
    return outcome


def _record(threat: Threat, outcome: Outcome, attack_name: str) -> AttackedAccuracy:
    return AttackedAccuracy(
        norm="budget" if isinstance(threat, Budget) else threat.norm,
        epsilon=1.0 if isinstance(threat, Budget) else float(threat.radius),
        budget=threat.limits if isinstance(threat, Budget) else None,
        attack=attack_name,
        accuracy=outcome.standing.mean(),
        interval=share_interval(outcome.standing),
        exact=outcome.exact,
        steps=outcome.steps,
        masked=outcome.masking is not None,
        masking=outcome.masking,
        broken_by=dict(Counter(name for name in outcome.broken_by if name is not None).most_common()),
    )


def example_arrays(target: Target, outcome: Outcome) -> Arrays:
    """Pictures for images, and for other data the largest changes, each as its name, old value and new value."""
    if not outcome.examples:
        return {}
    data = target.data
    numbers = np.array(list(outcome.examples))
    originals = target.test_set.features.take(target.positions[numbers], np.float64)
    changed = np.array(list(outcome.examples.values())).reshape(originals.shape)
    arrays = {
        "rows": target.test_set.rows[target.positions[numbers]],
        "labels": np.array(data.classes)[target.truth[numbers]],
        "answers": np.array(target.model.labels)[target.model.predict(changed).columns],
    }
    if not is_image_shape(data.features.shape):
        return arrays | {
            "changes": np.array([_changes(*pair, target) for pair in zip(originals, changed, strict=True)])
        }
    return arrays | {
        "originals": thumbnails(originals, data),
        "changed": thumbnails(changed, data),
        "differences": thumbnails(_magnified(changed - originals, data), data),
    }


def _magnified(differences: Array, data: LabelledData) -> Array:
    """Each stretched over the range of the pictures, with no change in its middle."""
    low, high = (0.0, 1.0) if data.is_picture else data.features.range
    largest = np.abs(differences).max(axis=tuple(range(1, differences.ndim)), keepdims=True).clip(min=1e-300)
    return np.asarray(low + (high - low) * (1 + differences / largest) / 2)


def _changes(original: Array, changed: Array, target: Target) -> list[tuple[str, str, str]]:
    """A model that is given categories sees no change in a one-hot group until another member is the largest."""
    moves = np.abs(changed - original)
    changes = []
    columns = target.model.caller.columns
    for group in columns.groups if columns else ():
        moves[group.features] = 0
        was, becomes = group.cells(target.model.caller.units.of(np.array([original, changed])))
        if was != becomes:
            changes.append((group.name, str(was), str(becomes)))
    features = named_features(target.data)
    before = features.in_own_units(original.ravel())
    after = features.in_own_units(changed.ravel())
    for one in np.argsort(-moves, axis=None, kind="stable")[: np.count_nonzero(moves)]:
        changes.append((features.names[one], f"{before[one]:.5g}", f"{after[one]:.5g}"))
    if len(changes) > _MOST_CHANGES:
        return [*changes[: _MOST_CHANGES - 1], (f"{len(changes) - _MOST_CHANGES + 1:,} more", "…", "…")]
    return changes + [("", "", "")] * (_MOST_CHANGES - len(changes))
