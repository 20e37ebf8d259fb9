"""The `twins` study (Appendices D and J): a robust model, and that model trained on with plain Adam."""

from __future__ import annotations

import copy
import io
import warnings
from functools import partial
from typing import Any

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Arrays, Json
from wiggleroom.adapters import backends
from wiggleroom.adapters.model import Model, Preparation
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.models.measures import Plan, Probe
from wiggleroom.models.probing import store
from wiggleroom.studies.experiment import MOST_ATTACKED, Experiment, spread
from wiggleroom.studies.training import Threat

_TWINS = ("robust", "non_robust")
_COMPARED = {
    "accuracy": ("accuracy",),
    "attacked_accuracy": ("attacks", 0, "accuracy"),
    "median_cosine": ("deepfool", "median_cosine"),
    "positive_cosine_share": ("deepfool", "positive_share"),
    "median_boundary_distance": ("deepfool", "median_boundary_distance"),
    "median_latent_depth": ("perception", "latent_depth", "median"),
    **{f"{kind}_changed_share": ("critical", kind, "changed", "share") for kind in ("local", "global")},
    **{
        f"{kind}_confidence_{group}": ("critical", kind, group, "confidence_mean")
        for kind in ("local", "global")
        for group in ("unchanged", "changed")
    },
}


def run(experiment: Experiment, epsilons: tuple[Epsilon, ...], given: bool) -> tuple[Json, Arrays]:
    """With `given`, the experiment's networks are already robust. The first run's pair is saved and shown."""
    if len(epsilons) > 1:
        raise InputError("The twins study trains at one radius: give --epsilon once.")
    result = experiment.result
    threat = None if given else experiment.threat(epsilons[0].norm, float(epsilons[0].radius))
    plan = Plan(
        result, experiment.held, MOST_ATTACKED, epsilons, 32, experiment.protocol.seed, True, Progress(quiet=True)
    )
    cost = experiment.cost(None) + (0 if given else experiment.cost(threat))
    found = []
    work = partial(_one_run, experiment, threat, given, plan)
    with experiment.working("Training twins", [cost]):
        for number in range(experiment.protocol.runs):
            numbers, weights = experiment.once(["twins", given, str(epsilons[0])], number, cost, work)
            found.append(numbers)
            for twin in _TWINS if number == 0 else ():
                network = experiment.network()
                name = f"twins-{twin.replace('_', '-')}"
                network.load_state_dict(weights[twin])
                store(result, name, _probed(experiment, network, plan))
                result._files[f"{name}.pt2"] = _exported(network, experiment)
    models = {
        twin: {key: spread([_at(run[twin], path) for run in found]) for key, path in _COMPARED.items()}
        for twin in _TWINS
    }
    notes = [
        f"The {kind}ly critical set is empty."
        for kind in ("local", "global")
        if not result.summary["hull"][f"{kind}_critical"]
    ]
    return epsilons[0].summary() | {"trained_robust": not given, "models": models, "notes": notes}, {}


def _one_run(experiment: Experiment, threat: Threat | None, given: bool, plan: Plan) -> tuple[Json, Any]:
    robust = experiment.network() if given else experiment.fit(experiment.network(), threat)
    pair = dict(zip(_TWINS, (robust, experiment.fit(copy.deepcopy(robust))), strict=True))
    return {twin: _probed(experiment, network, plan).summary for twin, network in pair.items()}, {
        t: n.state_dict() for t, n in pair.items()
    }


def _probed(experiment: Experiment, network: Any, plan: Plan) -> Probe:
    with Model.ready(backends.load(network), experiment.data, Preparation(layout="nchw")) as model:
        measured = Probe("twin", model, plan)
        measured.run()
    return measured


def _at(summary: Any, path: tuple[Any, ...]) -> float:
    for key in path:
        summary = summary[key] if isinstance(summary, list) else (summary or {}).get(key)
    return float("nan" if summary is None else summary)


def _exported(network: Any, experiment: Experiment) -> bytes:
    torch = backends.torch_module()
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        example = torch.zeros(2, *experiment.train.x.shape[1:])
        torch.export.save(
            torch.export.export(network.cpu().eval(), (example,), dynamic_shapes=({0: torch.export.Dim.AUTO},)), file
        )
    return file.getvalue()
