"""Trained networks as .pt2 files in the result folder, which `probe` loads with no code."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from itertools import count

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import torch
from wiggleroom.results.entry import Entry
from wiggleroom.studies.experiment import Experiment
from wiggleroom.studies.finished_runs import Weights, digest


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


def keep(experiment: Experiment, study: str, trained: Mapping[str, Sequence[Weights]]) -> dict[str, tuple[str, ...]]:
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
