"""The `critical` study (Appendices F to H): what adding the critical points to the training set does."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from wiggleroom._core.types import Arrays, Json
from wiggleroom.adapters.backends import torch_module
from wiggleroom.auditing.evidence import thumbnails
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.studies.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from wiggleroom.studies.experiment import MOST_ATTACKED, Experiment, spread
from wiggleroom.studies.training import Images, accuracy

_MOST_FOLLOWED = 5000  # training samples whose accuracy is taken after each epoch


def added_points(experiment: Experiment) -> tuple[dict[str, Images | None], list[str]]:
    """Each condition's extra points: the projections of the samples in use, under either labelling."""
    conditions: dict[str, Images | None] = {"original": None}
    notes = []
    data = experiment.data
    for kind in ("local", "global"):
        points = experiment.result.critical_points(kind)
        chosen = np.flatnonzero(np.isin(points.samples, data.rows[experiment.chosen]))
        if not len(chosen):
            cause = f"none of its {len(points):,} points belongs to a sample in use" if len(points) else "it is empty"
            notes.append(f"The {kind}ly critical set is left out: {cause}.")
            continue
        x = np.concatenate(
            [points[some].astype(np.float32) for some in np.array_split(chosen, 1 + len(chosen) // 1024)]
        )
        own = data._labels[np.searchsorted(data.rows, points.samples[chosen])]
        conditions[f"{kind}-own"] = added = Images.of(x, own)
        conditions[f"{kind}-hull"] = added._replace(y=torch_module().tensor(points._pairs.hull_class[chosen]))
    return conditions, notes


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...]) -> tuple[Json, Arrays]:
    conditions, notes = added_points(experiment)
    runs = range(experiment.protocol.runs)
    added = {name: 0 if extra is None else len(extra.y) for name, extra in conditions.items()}
    costs = {name: experiment.cost(None, len(experiment.chosen) + count) for name, count in added.items()}
    summary: Json = {}
    with experiment.working("Training on critical points", list(costs.values())):
        for name, extra in conditions.items():
            work = partial(_one_run, experiment, extra, epsilons)
            found = [
                experiment.once(["critical", name, list(map(str, epsilons))], number, costs[name], work)[0]
                for number in runs
            ]
            summary[name] = _over_runs(found, epsilons) | {"added": added[name]}
    example = experiment.held._take(experiment.tested[:1], np.float64)
    shown = [example, *(corrupt(example, name, severity) for name in CORRUPTIONS for severity in SEVERITIES)]
    return {"conditions": summary, "notes": notes}, {"examples": thumbnails(np.concatenate(shown), experiment.data)}


def _one_run(experiment: Experiment, extra: Images | None, epsilons: tuple[Epsilon, ...]) -> tuple[Json, None]:
    network = experiment.network()
    device = experiment.device
    torch = torch_module()
    images = experiment.train if extra is None else Images(*map(torch.cat, zip(experiment.train, extra, strict=True)))
    followed = (experiment.train.first(_MOST_FOLLOWED), experiment.test)
    curves = [[accuracy(network, part, device) for part in followed] for _ in experiment.epochs(network, images)]
    few = experiment.test.first(MOST_ATTACKED)
    clean = experiment.held._take(experiment.tested[:MOST_ATTACKED], np.float64)
    corrupted = [
        [accuracy(network, Images.of(corrupt(clean, name, severity), few.y.numpy()), device) for severity in SEVERITIES]
        for name in CORRUPTIONS
    ]
    attacked = [accuracy(network, few, device, epsilon.norm, float(epsilon.radius)) for epsilon in epsilons]
    return {"curves": curves, "corrupted": corrupted, "attacked": attacked}, None


def _over_runs(found: list[Json], epsilons: tuple[Epsilon, ...]) -> Json:
    curves, corrupted, attacked = (np.array([run[key] for run in found]) for key in ("curves", "corrupted", "attacked"))
    attacks: list[Any] = [
        e.summary() | {"accuracy": spread(attacked[:, n]), "bound": "upper"} for n, e in enumerate(epsilons)
    ]
    return {
        "train_accuracy": spread(curves[:, -1, 0]),
        "test_accuracy": spread(curves[:, -1, 1]),
        "corrupted_accuracy": spread(corrupted.mean(axis=(1, 2))),
        "attacks": attacks,
        "train_by_epoch": spread(curves[:, :, 0]),
        "test_by_epoch": spread(curves[:, :, 1]),
        "corruptions": {name: spread(corrupted[:, n]) for n, name in enumerate(CORRUPTIONS)},
    }
