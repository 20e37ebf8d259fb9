"""The `radius` study: adversarial training at radii around the room that the data leaves."""

from __future__ import annotations

from functools import partial

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.exact import typed
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.studies.experiment import MOST_ATTACKED, Experiment, digest, spread
from wiggleroom.studies.training import Threat, accuracy


def sample_radii(result: AuditResult, cap: float | None = None) -> Array:
    """For each input row, the L2 radius r'_j / 2 that its data allows, at most `cap`; 0 for rows not in use."""
    if "hull" not in result.summary:
        raise InputError("The radii come from the hull part, and this audit has none. Audit with --only hull.")
    if cap is not None and not cap >= 0:
        raise InputError(f"The cap must not be negative, but is {cap}.")
    return np.asarray((result.samples["hull_distance"].fillna(0).to_numpy() / 2).clip(max=cap))


def class_radii(result: AuditResult) -> Json:
    """Each class's own R* (Appendix C): the least hull distance of its samples, conflicting duplicates aside."""
    samples = result.samples[result.samples["conflict"].eq(False).fillna(False)]
    least = samples.groupby("label")["hull_distance"].min()
    return {name: float(least.get(name, 0)) for name in result.summary["data"]["class_sizes"]}


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...]) -> tuple[Json, Arrays]:
    data = experiment.data
    by_class = class_radii(experiment.result)
    cap = max((float(epsilon.radius) for epsilon in epsilons if epsilon.norm == "l2"), default=None)
    threats = {"plain": None} | {
        str(epsilon): experiment.threat(epsilon.norm, float(epsilon.radius)) for epsilon in epsilons
    }
    threats["per-class"] = experiment.threat("l2", np.array(list(by_class.values()))[data._labels[experiment.chosen]])
    threats["per-sample"] = experiment.threat("l2", sample_radii(experiment.result, cap)[data.rows[experiment.chosen]])
    conditions: Json = {}
    with experiment.working("Training at each radius", [experiment.cost(threat) for threat in threats.values()]):
        for name, threat in threats.items():
            key = ["radius", threat and (threat.norm, digest(np.array(threat.radius))), list(map(str, epsilons))]
            work = partial(_one_run, experiment, threat, epsilons)
            found = [
                experiment.once(key, number, experiment.cost(threat), work)[0]
                for number in range(experiment.protocol.runs)
            ]
            attacked = np.array([run["attacked"] for run in found])
            conditions[name] = {
                "mean_radius": np.mean(threat.radius) if threat else 0.0,
                "test_accuracy": spread([run["clean"] for run in found]),
                "attacks": [
                    e.summary()
                    | {
                        "accuracy": spread(attacked[:, n, 0]),
                        "train_accuracy": spread(attacked[:, n, 1]),
                        "bound": "upper",
                    }
                    for n, e in enumerate(epsilons)
                ],
            }
    return {
        "conditions": conditions,
        "class_radii": by_class,
        "ceiling": [_ceiling(experiment, e) for e in epsilons],
        "notes": [],
    }, {}


def around(least: float) -> tuple[Epsilon, ...]:
    return tuple(Epsilon("l2", typed(f"{least * factor:.4g}")) for factor in (0.5, 1, 2))


def _one_run(experiment: Experiment, threat: Threat | None, epsilons: tuple[Epsilon, ...]) -> tuple[Json, None]:
    network = experiment.fit(experiment.network(), threat)
    parts = (experiment.test.first(MOST_ATTACKED), experiment.train.first(MOST_ATTACKED))
    attacked = [
        [accuracy(network, part, experiment.device, e.norm, float(e.radius)) for part in parts] for e in epsilons
    ]
    return {"clean": accuracy(network, experiment.test, experiment.device), "attacked": attacked}, None


def _ceiling(experiment: Experiment, epsilon: Epsilon) -> Json:
    """On the training samples in use."""
    data = experiment.data
    count = len(experiment.chosen)
    runner = Runner(experiment.result._reading.threads, progress=experiment.progress, title=f"Conflicts at {epsilon}")
    found = bracket(
        data._values[experiment.chosen], data._labels[experiment.chosen], epsilon.reach(data._scale), runner
    )
    assert found is not None  # Nothing is protected.
    return epsilon.summary() | {"at_most": found.at_most / count, "at_least": found.kept.sum() / count}
