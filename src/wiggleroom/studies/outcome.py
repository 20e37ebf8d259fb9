"""What a study hands back: each measure over its paired runs, and its networks as .pt2 files for `probe`."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

import numpy as np
from scipy.special import stdtrit

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Array, Arrays
from wiggleroom.models.measuring import Measurements
from wiggleroom.results.entry import Entry
from wiggleroom.results.result import Result
from wiggleroom.results.studies import Difference, SeriesSpread, Spread, Studies, StudyRecord
from wiggleroom.studies.experiment import Experiment, Weights, digest

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome:
    record: StudyRecord
    trained: Mapping[str, Sequence[Weights]]  # by condition, in the order of the seeds
    arrays: Arrays = field(default_factory=dict)  # for the report
    files: Mapping[str, bytes] = field(default_factory=dict)
    probes: Mapping[str, Measurements] = field(default_factory=dict)  # of models that it trained, by name

    def add_to(self, result: Result, name: str) -> None:
        for model, measurements in self.probes.items():
            measurements.add_to(result, model)
        entry = Entry(
            summary=Studies.model_validate({name: self.record}).as_summary(),
            arrays={f"study-{name}": self.arrays},
            files=self.files,
            repeatable=False,
        )
        result.add(f"study/{name}", entry)


@dataclass(frozen=True)
class PairedRuns(Generic[T]):
    """The runs of one condition, and of those that it is compared with, each in the order of the seeds."""

    own: Sequence[T]
    others: Mapping[str, Sequence[T]]

    def spread(self, measure: Callable[[T], float | None], most: float = 1) -> Spread:
        """What is undefined in one run is undefined over all, and has no difference. None can exceed `most`."""
        values = _measured(self.own, measure)
        minus = {}
        for name, runs in self.others.items():
            theirs = _measured(runs, measure)
            if np.isfinite([values, theirs]).all():
                minus[name] = _difference(values - theirs, most)
        return Spread(mean=values.mean(), min=values.min(), max=values.max(), runs=tuple(values), minus=minus or None)


def series_spread(series: Iterable[Sequence[float]]) -> SeriesSpread:
    runs = np.array(list(series), np.float64)
    return SeriesSpread(mean=tuple(runs.mean(axis=0)), min=tuple(runs.min(axis=0)), max=tuple(runs.max(axis=0)))


def _measured(runs: Sequence[T], measure: Callable[[T], float | None]) -> Array:
    return np.array([measure(run) for run in runs], np.float64)


def _difference(by_seed: Array, most: float) -> Difference:
    mean = by_seed.mean()
    if len(by_seed) < 2:
        return Difference(mean=mean, interval=None)
    reach = stdtrit(len(by_seed) - 1, 0.975) * by_seed.std(ddof=1) / np.sqrt(len(by_seed))
    return Difference(mean=mean, interval=(max(-most, mean - reach), min(most, mean + reach)))


def exported(experiment: Experiment, weights: Weights | None = None) -> bytes:
    """A .pt2 file that takes any batch size."""
    file = io.BytesIO()
    network = experiment.network(weights).cpu().eval()
    example = torch.zeros(2, *experiment.train.x.shape[1:])
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.export.export(network, (example,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
        except Exception as error:  # Whatever tracing the user's model raises.
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"The network cannot be saved as a .pt2 file, which --keep-models and the twins study need: {reason} "
                "Change it so that torch.export.export takes it."
            ) from error
        _drop_stack_traces(program)
        torch.export.save(program, file)
    return file.getvalue()


def _drop_stack_traces(program: torch.export.ExportedProgram) -> None:
    """They name the user's files, and result folders get shared. Each branch of a network has a graph of its own."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)


def keep_models(
    experiment: Experiment, study: str, trained: Mapping[str, Sequence[Weights]]
) -> dict[str, tuple[str, ...]]:
    """Add each network to the result. Returns each condition's file names."""
    files = {}
    for condition, runs in trained.items():
        stem = re.sub(r"[^\w.]", "-", f"{study}-{condition}")
        seeds = enumerate(runs, experiment.protocol.seed)
        files[condition] = tuple(_keep_one(experiment, f"{stem}-seed{seed}", weights) for seed, weights in seeds)
    return files


def _keep_one(experiment: Experiment, stem: str, weights: Weights) -> str:
    """Each is an entry of its own, under a name that no other network has, so that no later study replaces it."""
    result = experiment.result
    tensors = (value for value in weights.values() if isinstance(value, torch.Tensor))
    details = {"weights": digest(*(tensor.float().numpy() for tensor in tensors))}
    for version in count(1):
        name = f"{stem}.pt2" if version == 1 else f"{stem}-v{version}.pt2"
        earlier = result.entries.get(f"model/{name}")
        if earlier is not None and earlier.files:
            if earlier.details == details:
                break
        elif result.folder is None or not (result.folder / name).exists():  # Another process may have kept one.
            entry = Entry(files={name: exported(experiment, weights)}, details=details, repeatable=False)
            result.add(f"model/{name}", entry)
            break
    return name
