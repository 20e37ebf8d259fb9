"""The L2 radii that the data allows, and the `radius` study: adversarial training at radii around those."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.records import Record
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.conflicts.independent import Bracket, bracket
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result, ResultHandle, result_of
from wiggleroom.results.schema import DataSummary
from wiggleroom.results.studies import AttackedCeiling, RadiusAttack, RadiusCondition, RadiusStudy, TrainingCeiling
from wiggleroom.robustness.hull import Hull
from wiggleroom.robustness.without_conflicts import WithoutConflicts
from wiggleroom.studies.experiment import Experiment, Run, digest
from wiggleroom.studies.outcome import Outcome, PairedRuns
from wiggleroom.studies.training import Threat, accuracy, weights_of


def sample_radii(result: ResultHandle, cap: float | None = None) -> Array:
    """For each input row, the L2 radius r'_j / 2 that its data allows, at most `cap`; 0 for rows not in use."""
    audited = result_of(result)
    if Hull not in audited:
        raise InputError("The radii come from the hull part, and this audit has none. Audit with --only hull.")
    if cap is not None and not cap >= 0:
        raise InputError(f"The cap must not be negative, but is {cap}.")
    return row_radii(audited, cap)


def row_radii(result: Result, cap: float | None) -> Array:
    return np.asarray(np.clip(result.samples["hull_distance"].fillna(0).to_numpy() / 2, 0, cap))


def class_radii(result: Result) -> dict[str, float]:
    """Each class's own R* (Appendix C): the least hull distance of its samples, conflicting duplicates aside."""
    samples = result.samples[result.samples["conflict"].eq(False).fillna(False) & result.samples["l2_distance"].gt(0)]
    least = samples.groupby("label")["hull_distance"].min()
    return {name: float(least.get(name, 0)) for name in result[DataSummary].class_sizes}


def least_hull_distance(result: Result) -> float:
    """R*, conflicting duplicates aside."""
    rest = result.find(WithoutConflicts)
    hull = result[Hull] if rest is None or rest.hull is None else rest.hull
    return float(hull.min_distance)


class _Accuracies(Record):
    clean: float
    attacked_test: list[float]  # at each radius
    attacked_train: list[float]


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...]) -> Outcome:
    by_class = class_radii(experiment.result)
    threats = _threats(experiment, epsilons, by_class)
    runs: dict[str, list[Run[_Accuracies]]] = {name: [] for name in threats}
    with experiment.progress_bar("Training at each radius", map(experiment.cost, threats.values())):
        for number in range(experiment.protocol.runs):
            for name, threat in threats.items():
                training = None if threat is None else [threat.norm, digest(np.array(threat.radius))]
                key = ["radius", training, [str(epsilon) for epsilon in epsilons]]
                work = partial(_one_run, experiment, number, threat, epsilons)
                runs[name].append(experiment.run(number, key, experiment.cost(threat), _Accuracies, work))
    numbers = {name: [run.numbers for run in own] for name, own in runs.items()}
    conditions = {}
    for name, threat in threats.items():
        others = {other: numbers[other] for other in _compared_with(name, epsilons)}
        conditions[name] = _over_runs(PairedRuns(numbers[name], others), threat, epsilons)
    record = RadiusStudy(
        protocol=experiment.protocol,
        conditions=conditions,
        class_radii=by_class,
        ceiling=tuple(_training_ceiling(experiment, epsilon) for epsilon in epsilons),
        test_ceiling=tuple(_test_ceiling(experiment, epsilon) for epsilon in epsilons),
        notes=(),
    )
    return Outcome(record, {name: [run.weights["network"] for run in own] for name, own in runs.items()})


def _threats(
    experiment: Experiment, epsilons: tuple[Epsilon, ...], by_class: dict[str, float]
) -> dict[str, Threat | None]:
    """What each condition trains against."""
    rows = experiment.data.rows[experiment.train_positions]
    of_own_class = np.array(list(by_class.values()))[experiment.data.labels[experiment.train_positions]]
    largest = _largest_l2(epsilons)
    cap = None if largest is None else float(largest.radius)
    return {
        "plain": None,
        **{str(epsilon): experiment.threat(epsilon.norm, float(epsilon.radius)) for epsilon in epsilons},
        "per-class": experiment.threat("l2", of_own_class),
        "class-mean": experiment.threat("l2", float(of_own_class.mean())),
        "per-sample": experiment.threat("l2", row_radii(experiment.result, cap)[rows]),
    }


def _compared_with(name: str, epsilons: tuple[Epsilon, ...]) -> list[str]:
    """Plain training, and the condition that differs from this one in a single respect."""
    controls: dict[str, object] = {"per-class": "class-mean", "per-sample": _largest_l2(epsilons)}
    for smaller, larger in pairwise(sorted(set(epsilons))):
        if smaller.norm == larger.norm:
            controls[str(larger)] = smaller
    return [str(other) for other in ("plain", controls.get(name)) if other not in (None, name)]


def _largest_l2(epsilons: tuple[Epsilon, ...]) -> Epsilon | None:
    return max((epsilon for epsilon in epsilons if epsilon.norm == "l2"), default=None)


def _one_run(
    experiment: Experiment, number: int, threat: Threat | None, epsilons: tuple[Epsilon, ...]
) -> Run[_Accuracies]:
    network = experiment.fit(experiment.network(), threat)
    accuracy_on = partial(accuracy, network, device=experiment.device)
    test = experiment.test.at(experiment.attacked(experiment.test, number))
    train = experiment.train.at(experiment.attacked(experiment.train, number))
    numbers = _Accuracies(
        clean=accuracy_on(experiment.test),
        attacked_test=[accuracy_on(test, epsilon=epsilon) for epsilon in epsilons],
        attacked_train=[accuracy_on(train, epsilon=epsilon) for epsilon in epsilons],
    )
    return Run(numbers, {"network": weights_of(network)})


def _over_runs(runs: PairedRuns[_Accuracies], threat: Threat | None, epsilons: tuple[Epsilon, ...]) -> RadiusCondition:
    def attacked(place: int, epsilon: Epsilon) -> RadiusAttack:
        return RadiusAttack(
            norm=epsilon.norm,
            epsilon=float(epsilon.radius),
            accuracy=runs.spread(lambda run: run.attacked_test[place]),
            train_accuracy=runs.spread(lambda run: run.attacked_train[place]),
        )

    return RadiusCondition(
        mean_radius=0.0 if threat is None else float(np.mean(threat.radius)),
        test_accuracy=runs.spread(lambda run: run.clean),
        attacks=tuple(attacked(place, epsilon) for place, epsilon in enumerate(epsilons)),
    )


def _training_ceiling(experiment: Experiment, epsilon: Epsilon) -> TrainingCeiling:
    positions = experiment.train_positions
    bounds = _best_possible(experiment, experiment.data, positions, epsilon)
    return TrainingCeiling(
        norm=epsilon.norm,
        epsilon=float(epsilon.radius),
        at_most=bounds.at_most / len(positions),
        at_least=bounds.kept.sum() / len(positions),
    )


def _test_ceiling(experiment: Experiment, epsilon: Epsilon) -> AttackedCeiling:
    shares = []
    for number in range(experiment.protocol.runs):
        positions = experiment.test_positions[experiment.attacked(experiment.test, number)]
        shares.append(_best_possible(experiment, experiment.held_out, positions, epsilon).at_most / len(positions))
    return AttackedCeiling(norm=epsilon.norm, epsilon=float(epsilon.radius), at_most=float(np.mean(shares)))


def _best_possible(experiment: Experiment, data: LabelledData, positions: Array, epsilon: Epsilon) -> Bracket:
    threads = experiment.result.sets.reading.threads
    runner = Runner(threads, progress=experiment.progress, title=f"Conflicts at {epsilon}")
    bounds = bracket(
        data.features.values[positions], data.labels[positions], epsilon.reach(data.features.scale), runner
    )
    assert bounds is not None  # Nothing is protected.
    return bounds
