"""The `critical` study (Appendices F to H): what adding the critical points to the training set does."""

from __future__ import annotations

from functools import partial

import numpy as np

from wiggleroom._core.records import Record
from wiggleroom._core.types import Array
from wiggleroom.adapters.pytorch import torch
from wiggleroom.auditing.parts.hull import critical_points
from wiggleroom.results.critical import hull_class_positions
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.previews import thumbnails
from wiggleroom.results.schema.study import AttackedRuns, CriticalCondition, CriticalStudy
from wiggleroom.studies.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from wiggleroom.studies.experiment import MOST_ATTACKED, Experiment
from wiggleroom.studies.finished_runs import Run
from wiggleroom.studies.outcome import Outcome
from wiggleroom.studies.spreads import series_spread, spread
from wiggleroom.studies.training import Images, accuracy

_MOST_FOLLOWED = 5000  # training samples whose accuracy is taken after each epoch
_BUILT_AT_ONCE = 1024  # projections, which come as float64


class _Accuracies(Record):
    train_by_epoch: list[float]
    test_by_epoch: list[float]
    corrupted: dict[str, list[float]]  # at each severity
    attacked: list[float]  # at each radius


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...]) -> Outcome:
    additions, notes = added_points(experiment)
    sizes = {name: 0 if added is None else len(added.y) for name, added in additions.items()}
    costs = {name: experiment.cost(samples=len(experiment.train.y) + size) for name, size in sizes.items()}
    conditions = {}
    with experiment.progress_bar("Training on critical points", costs.values()):
        for name, added in additions.items():
            key = ["critical", name, [str(epsilon) for epsilon in epsilons]]
            runs = experiment.runs(key, costs[name], _Accuracies, partial(_one_run, experiment, added, epsilons))
            conditions[name] = _over_runs([run.numbers for run in runs], epsilons, sizes[name])
    record = CriticalStudy(protocol=experiment.describe(), conditions=conditions, notes=tuple(notes))
    return Outcome(record, arrays={"examples": _corruption_examples(experiment)})


def added_points(experiment: Experiment) -> tuple[dict[str, Images | None], list[str]]:
    """Each condition's extra points: the projections of the samples in use, under either labelling. And notes."""
    data = experiment.data
    additions: dict[str, Images | None] = {"original": None}
    notes = []
    for kind in ("local", "global"):
        points = critical_points(experiment.result, kind)
        chosen = np.flatnonzero(np.isin(points.samples, data.rows[experiment.train_positions]))
        if not len(chosen):
            cause = f"none of its {len(points):,} points belongs to a sample in use" if len(points) else "it is empty"
            notes.append(f"The {kind}ly critical set is left out: {cause}.")
            continue
        blocks = np.array_split(chosen, 1 + len(chosen) // _BUILT_AT_ONCE)
        projections = np.concatenate([points[block].astype(np.float32) for block in blocks])
        as_own = Images.of(projections, data.labels[data.positions(points.samples[chosen])])
        additions[f"{kind}-own"] = as_own
        additions[f"{kind}-hull"] = Images(as_own.x, torch.tensor(hull_class_positions(points)[chosen]))
    return additions, notes


def _one_run(experiment: Experiment, added: Images | None, epsilons: tuple[Epsilon, ...]) -> Run[_Accuracies]:
    network = experiment.network()
    accuracy_on = partial(accuracy, network, device=experiment.device)
    train_by_epoch = []
    test_by_epoch = []
    for _ in experiment.epochs(network, experiment.train if added is None else experiment.train.joined(added)):
        train_by_epoch.append(accuracy_on(experiment.train.first(_MOST_FOLLOWED)))
        test_by_epoch.append(accuracy_on(experiment.test))

    few = experiment.test.first(MOST_ATTACKED)
    clean = _first_test_images(experiment, MOST_ATTACKED)
    corrupted = {
        name: [accuracy_on(Images.of(corrupt(clean, name, severity), few.y.numpy())) for severity in SEVERITIES]
        for name in CORRUPTIONS
    }
    attacked = [accuracy_on(few, epsilon=epsilon) for epsilon in epsilons]
    return Run(
        _Accuracies(train_by_epoch=train_by_epoch, test_by_epoch=test_by_epoch, corrupted=corrupted, attacked=attacked)
    )


def _over_runs(runs: list[_Accuracies], epsilons: tuple[Epsilon, ...], added: int) -> CriticalCondition:
    attacks = (
        AttackedRuns(
            norm=epsilon.norm, epsilon=float(epsilon.radius), accuracy=spread(run.attacked[number] for run in runs)
        )
        for number, epsilon in enumerate(epsilons)
    )
    return CriticalCondition(
        train_accuracy=spread(run.train_by_epoch[-1] for run in runs),
        test_accuracy=spread(run.test_by_epoch[-1] for run in runs),
        corrupted_accuracy=spread(float(np.mean(list(run.corrupted.values()))) for run in runs),
        attacks=tuple(attacks),
        train_by_epoch=series_spread(run.train_by_epoch for run in runs),
        test_by_epoch=series_spread(run.test_by_epoch for run in runs),
        corruptions={name: series_spread(run.corrupted[name] for run in runs) for name in CORRUPTIONS},
        added=added,
    )


def _corruption_examples(experiment: Experiment) -> Array:
    """One test image, and then that image under each corruption at each severity."""
    image = _first_test_images(experiment, 1)
    corrupted = [corrupt(image, name, severity) for name in CORRUPTIONS for severity in SEVERITIES]
    return thumbnails(np.concatenate([image, *corrupted]), experiment.data)


def _first_test_images(experiment: Experiment, count: int) -> Array:
    return experiment.held_out.features.take(experiment.test_positions[:count], np.float64)
