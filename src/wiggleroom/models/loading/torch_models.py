"""PyTorch modules, and the files of `torch.export` and TorchScript."""

from __future__ import annotations

import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import require_torch, torch
from wiggleroom.data.raw import reading_as
from wiggleroom.models.loading.backend import Backend, BatchSizes
from wiggleroom.models.loading.checkpoints import is_checkpoint

_UNBOUNDED = 1 << 30


def of_module(module: torch.nn.Module) -> Backend:
    return Backend("torch", module, module, batch_sizes=_exported_batch_sizes(module))


def of_file(path: Path) -> Backend:
    require_torch()
    with reading_as("a torch.export or TorchScript file", path), warnings.catch_warnings(action="ignore"):
        if is_checkpoint(path):
            raise InputError(
                f"{path} was written by torch.save or safetensors, so it does not describe the network. Give the "
                f"network as --model NAME=file.py:factory, and its state dict as --weights NAME={path}."
            )
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            return replace(of_module(torch.jit.load(path, map_location="cpu")), kind="TorchScript")
        with path.open("rb") as file:
            return replace(of_module(torch.export.load(file).module()), kind="torch.export")


def _exported_batch_sizes(module: torch.nn.Module) -> BatchSizes:
    """That of an exported module's example input or, if it was exported as variable, its bounds."""
    if not isinstance(module, torch.fx.GraphModule):
        return BatchSizes()
    examples = [node.meta["val"] for node in module.graph.nodes if node.op == "placeholder" and "val" in node.meta]
    if not examples:
        return BatchSizes()
    size = examples[0].shape[0]
    if isinstance(size, int):
        return BatchSizes(size, size)
    bounds = dict(getattr(module, "range_constraints", {})).get(size.node.expr)
    if bounds is None:
        return BatchSizes()
    least = max(1, int(bounds.lower))
    if not size.node.expr.is_symbol:  # Such as 2 * n, which skips sizes.
        return BatchSizes(least, least)
    return BatchSizes(least, int(bounds.upper) if bounds.upper < _UNBOUNDED else None)
