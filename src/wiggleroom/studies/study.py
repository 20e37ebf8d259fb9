"""`wiggleroom.studies.study`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.progress import Progress
from wiggleroom.adapters import backends
from wiggleroom.adapters.model import normalisation
from wiggleroom.auditing.folder import strict
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.models.probing import torch_threads
from wiggleroom.studies import critical, radius, twins
from wiggleroom.studies.experiment import Experiment, Protocol, least_hull_distance
from wiggleroom.studies.network import cnn

STUDIES = ("twins", "critical", "radius")


def study(
    name: str,
    result: AuditResult,
    *,
    epochs: int = 35,
    runs: int = 5,
    samples: int | str = "all",
    width: int = 32,
    attack_steps: int = 7,
    epsilon: Any = (),
    model: Any = None,
    robust: Any = None,
    weights: Any = None,
    normalize: Any = None,
    seed: int = 0,
    device: Any = "cpu",
    threads: int | None = None,
    quiet: bool = False,
) -> AuditResult:
    """Run "twins", "critical" or "radius". The outcome is added to `result`, which is returned; `save` stores it.

    `model` is a function that returns a fresh network, in place of `cnn`. For twins, `robust` is a trained
    module, with its state dict in the file `weights` if needed. Either may be "file.py:factory", and takes NCHW
    images in [0, 1], after `normalize`. If the result has a folder, finished runs are kept there and not repeated.
    """
    if name not in STUDIES:
        raise InputError(f"The study is one of {listing(STUDIES)}, not {name!r}.")
    if (robust is not None and (name != "twins" or model is not None)) or (weights is not None and robust is None):
        raise InputError("--robust, with its --weights, is for the twins study, and takes the place of --model.")
    protocol = Protocol(
        whole_number(epochs, "--epochs"),
        whole_number(runs, "--runs"),
        None if samples == "all" else whole_number(samples, "--samples, unless it is 'all',", 2),
        whole_number(width, "--width"),
        whole_number(attack_steps, "--attack-steps"),
        whole_number(seed, "--seed", 0),
    )
    epsilons = Epsilon.parse_all(epsilon)
    progress = Progress(quiet)
    device = backends.device_named(device)
    if "hull" not in result.summary:
        raise InputError("A study needs the hull part, and this audit has none. Audit with --only hull.")
    if not result.data._is_picture:
        raise InputError("A study trains on images with values in [0, 1], and the audited data is not such images.")
    if not epsilons and (least := least_hull_distance(result)) > 0:
        epsilons = radius.around(least) if name == "radius" else radius.around(least)[1:2]
    if not epsilons and name != "critical":
        raise InputError("R* is 0, since a sample lies inside another class's hull. Choose a radius with --epsilon.")

    with torch_threads(threads), nullcontext() if result._folder is None else result._folder.locked():
        experiment = Experiment(
            result, protocol, _factory(result, protocol, model, robust, weights, normalize), device, progress
        )
        if name == "twins":
            summary, arrays = twins.run(experiment, epsilons, robust is not None)
        else:
            summary, arrays = (critical if name == "critical" else radius).run(experiment, epsilons)
    for note in summary["notes"]:
        progress.say(f"Note: {note}")
    network = {"network": "cnn" if model is None and robust is None else "own"}
    result.summary.setdefault("study", {})[name] = strict({"protocol": experiment.describe() | network} | summary)
    result._arrays[f"study-{name}"] = arrays
    return result


def _factory(
    result: AuditResult, protocol: Protocol, model: Any, robust: Any, weights: Any, normalize: Any
) -> Callable[[], Any]:
    data = result.data
    if robust is not None:
        backend = backends.load(robust, weights)
        if backend.module is None or backend.kind == "torch.export":
            raise InputError(f"A model of the kind {backend.kind} cannot be trained on. Give --robust file.py:factory.")
        build: Callable[[], Any] = partial(copy.deepcopy, backend.module)
    elif backends.is_module(model):
        raise InputError("`model` must be a function that returns a fresh network, since each run needs its own.")
    else:
        build = partial(backends.built, model) if isinstance(model, str) else model
        build = build or partial(cnn, data.shape, len(data.classes), protocol.width)
    if normalize is None:
        return build
    torch = backends.torch_module()
    mean, std = (
        torch.tensor(part, dtype=torch.float32).view(-1, 1, 1) for part in normalisation(normalize, data.shape)
    )

    def normalised() -> Any:
        layer = torch.nn.Identity()
        layer.forward = lambda x: (x - mean.to(x)) / std.to(x)
        return torch.nn.Sequential(layer, build())

    return normalised
