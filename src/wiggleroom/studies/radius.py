"""The `radius` study: adversarial training at radii around the room that the data leaves."""

from __future__ import annotations

from functools import partial

import numpy as np

from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom.geometry.conflicts.independent import bracket
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.schema.study import RadiusAttack, RadiusCondition, RadiusStudy, TrainingCeiling
from wiggleroom.studies.allowed_radii import class_radii, row_radii
from wiggleroom.studies.experiment import MOST_ATTACKED, Experiment
from wiggleroom.studies.finished_runs import Run, digest
from wiggleroom.studies.outcome import Outcome
from wiggleroom.studies.spreads import spread
from wiggleroom.studies.training import Threat, accuracy


class _Accuracies(Record):
    clean: float
    attacked_test: list[float]  # at each radius
    attacked_train: list[float]


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...]) -> Outcome:
    by_class = class_radii(experiment.result)
    threats = _threats(experiment, epsilons, by_class)
    conditions = {}
    with experiment.progress_bar("Training at each radius", map(experiment.cost, threats.values())):
        for name, threat in threats.items():
            training = None if threat is None else [threat.norm, digest(np.array(threat.radius))]
            key = ["radius", training, [str(epsilon) for epsilon in epsilons]]
            work = partial(_one_run, experiment, threat, epsilons)
            runs = experiment.runs(key, experiment.cost(threat), _Accuracies, work)
            conditions[name] = _over_runs([run.numbers for run in runs], threat, epsilons)
    record = RadiusStudy(
        protocol=experiment.describe(),
        conditions=conditions,
        class_radii=by_class,
        ceiling=tuple(_ceiling(experiment, epsilon) for epsilon in epsilons),
        notes=(),
    )
    return Outcome(record)


def _threats(
    experiment: Experiment, epsilons: tuple[Epsilon, ...], by_class: dict[str, float]
) -> dict[str, Threat | None]:
    """What each condition trains against."""
    labels = experiment.data.labels[experiment.train_positions]
    rows = experiment.data.rows[experiment.train_positions]
    cap = max((float(epsilon.radius) for epsilon in epsilons if epsilon.norm == "l2"), default=None)
    return {
        "plain": None,
        **{str(epsilon): experiment.threat(epsilon.norm, float(epsilon.radius)) for epsilon in epsilons},
        "per-class": experiment.threat("l2", np.array(list(by_class.values()))[labels]),
        "per-sample": experiment.threat("l2", row_radii(experiment.result, cap)[rows]),
    }


def _one_run(experiment: Experiment, threat: Threat | None, epsilons: tuple[Epsilon, ...]) -> Run[_Accuracies]:
    network = experiment.fit(experiment.network(), threat)
    accuracy_on = partial(accuracy, network, device=experiment.device)
    numbers = _Accuracies(
        clean=accuracy_on(experiment.test),
        attacked_test=[accuracy_on(experiment.test.first(MOST_ATTACKED), epsilon=epsilon) for epsilon in epsilons],
        attacked_train=[accuracy_on(experiment.train.first(MOST_ATTACKED), epsilon=epsilon) for epsilon in epsilons],
    )
    return Run(numbers)


def _over_runs(runs: list[_Accuracies], threat: Threat | None, epsilons: tuple[Epsilon, ...]) -> RadiusCondition:
    attacks = (
        RadiusAttack(
            norm=epsilon.norm,
            epsilon=float(epsilon.radius),
            accuracy=spread(run.attacked_test[number] for run in runs),
            train_accuracy=spread(run.attacked_train[number] for run in runs),
        )
        for number, epsilon in enumerate(epsilons)
    )
    return RadiusCondition(
        mean_radius=0.0 if threat is None else float(np.mean(threat.radius)),
        test_accuracy=spread(run.clean for run in runs),
        attacks=tuple(attacks),
    )


def _ceiling(experiment: Experiment, epsilon: Epsilon) -> TrainingCeiling:
    features = experiment.data.features
    positions = experiment.train_positions
    threads = experiment.result.sets.reading.threads
    runner = Runner(threads, progress=experiment.progress, title=f"Conflicts at {epsilon}")
    bounds = bracket(
        features.values[positions], experiment.data.labels[positions], epsilon.reach(features.scale), runner
    )
    assert bounds is not None  # Nothing is protected.
    return TrainingCeiling(
        norm=epsilon.norm,
        epsilon=float(epsilon.radius),
        at_most=bounds.at_most / len(positions),
        at_least=bounds.kept.sum() / len(positions),
    )
