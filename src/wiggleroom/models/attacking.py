"""A model's accuracy under attack at each radius and at the budget, with the columns and examples that show it."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Arrays
from wiggleroom.models.accuracy import Tested
from wiggleroom.models.attacks.ensemble import standard_attack
from wiggleroom.models.attacks.quick import ATTACK_STEPS, attack, ball
from wiggleroom.models.attacks.target import Outcome, Target
from wiggleroom.models.attacks.threats import Budget, Threat
from wiggleroom.models.examples import example_arrays
from wiggleroom.models.intervals import share_interval
from wiggleroom.models.plan import Probe
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.probes import AttackedAccuracy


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
