"""The `twins` study (Appendices D and J): a robust model, and that model trained on with plain Adam."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from operator import methodcaller

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress
from wiggleroom._core.pytorch import torch
from wiggleroom._core.records import Record
from wiggleroom.models.loading import loader
from wiggleroom.models.loading.backend import Preparation
from wiggleroom.models.loading.model import Model
from wiggleroom.models.measuring import Measurements, measure
from wiggleroom.models.plan import Plan, Probe, classify_test_sample
from wiggleroom.models.probing import check_names
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.probes import ProbeRecord
from wiggleroom.results.studies import Twin, Twins, TwinsStudy
from wiggleroom.robustness.hull import Hull
from wiggleroom.studies.experiment import Experiment, Run
from wiggleroom.studies.outcome import Outcome, PairedRuns, exported
from wiggleroom.studies.training import Threat, weights_of

_ROBUST = "twins-robust"
_NON_ROBUST = "twins-non-robust"
_DRAWS = 32


class _Pair(Record):
    robust: ProbeRecord
    non_robust: ProbeRecord


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...], *, already_robust: bool) -> Outcome:
    """The first run's pair is saved, and added to the probes."""
    if len(epsilons) > 1:
        raise InputError("The twins study trains at one radius: give --epsilon once.")
    check_names([_ROBUST, _NON_ROBUST], experiment.result)
    (epsilon,) = epsilons
    threat = experiment.threat(epsilon.norm, float(epsilon.radius))
    plan = Plan(
        result=experiment.result,
        held_out=experiment.held_out,
        samples=experiment.protocol.attack_samples,
        epsilons=epsilons,
        draws=_DRAWS,
        seed=experiment.protocol.seed,
        progress=Progress(quiet=True),
    )
    cost = experiment.cost() + (0 if already_robust else experiment.cost(threat))
    runs = []
    probes = {}
    files = {}
    with experiment.progress_bar("Training twins", [cost]):
        for number in range(experiment.protocol.runs):
            work = partial(_one_run, experiment, threat, already_robust, replace(plan, seed=plan.seed + number))
            runs.append(experiment.run(number, ["twins", already_robust, str(epsilon)], cost, _Pair, work))
        for name, weights in runs[0].weights.items():
            probes[name] = _probed(experiment.network(weights), plan)
            files[f"{name}.pt2"] = exported(experiment, weights)
    robust = [_compared(run.numbers.robust) for run in runs]
    non_robust = [_compared(run.numbers.non_robust) for run in runs]
    twins = Twins(
        robust=_over_runs(PairedRuns(robust, {"non_robust": non_robust})),
        non_robust=_over_runs(PairedRuns(non_robust, {})),
    )
    record = TwinsStudy(
        protocol=experiment.describe(),
        norm=epsilon.norm,
        epsilon=float(epsilon.radius),
        trained_robust=not already_robust,
        models=twins,
        notes=_empty_set_notes(experiment.result[Hull]),
    )
    trained = {
        "robust": [run.weights[_ROBUST] for run in runs],
        "non-robust": [run.weights[_NON_ROBUST] for run in runs],
    }
    return Outcome(record, trained, files=files, probes=probes)


def _one_run(experiment: Experiment, threat: Threat | None, already_robust: bool, plan: Plan) -> Run[_Pair]:
    robust = experiment.network()
    if not already_robust:
        experiment.fit(robust, threat)
    non_robust = experiment.fit(copy.deepcopy(robust))
    pair = _Pair(robust=_probed(robust, plan).record, non_robust=_probed(non_robust, plan).record)
    return Run(pair, {_ROBUST: weights_of(robust), _NON_ROBUST: weights_of(non_robust)})


def _probed(network: torch.nn.Module, plan: Plan) -> Measurements:
    with Model.ready(loader.load(network), plan.result.data, Preparation(layout="nchw")) as model:
        probe = Probe("twin", model, plan)
        return measure(probe, classify_test_sample(probe))


def _over_runs(runs: PairedRuns[dict[str, float | None]]) -> Twin:
    return Twin(**{name: runs.spread(methodcaller("get", name)) for name in Twin.model_fields})


def _compared(record: ProbeRecord) -> dict[str, float | None]:
    """One run's value of each field of `Twin`, as far as it was measured."""
    values: dict[str, float | None] = {"accuracy": record.accuracy}
    if record.attacks:
        values["attacked_accuracy"] = record.attacks[0].accuracy
    if record.deepfool:
        values["median_cosine"] = record.deepfool.median_cosine
        values["positive_cosine_share"] = record.deepfool.positive_share
        values["median_boundary_distance"] = record.deepfool.median_boundary_distance
    if record.perception and record.perception.latent_depth:
        values["median_latent_depth"] = record.perception.latent_depth.median
    if record.critical:
        for kind, changes in (("local", record.critical.local), ("global", record.critical.global_)):
            if changes.other_class and changes.same_class:
                values[f"{kind}_changed_share"] = changes.other_class.share
                values[f"{kind}_confidence_changed"] = changes.other_class.confidence_mean
                values[f"{kind}_confidence_unchanged"] = changes.same_class.confidence_mean
    return values


def _empty_set_notes(hull: Hull) -> tuple[str, ...]:
    sizes = {"locally": hull.local_critical, "globally": hull.global_critical}
    return tuple(f"The {kind} critical set is empty." for kind, size in sizes.items() if not size)
