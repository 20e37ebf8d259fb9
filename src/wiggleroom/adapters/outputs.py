"""What a model's outputs mean, and how to turn any of them into logits."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.adapters.pytorch import Batch, library_of

OutputKind: TypeAlias = Literal["logits", "probabilities", "logit", "probability", "labels"]

_TINY = 1e-30


def output_kind(outputs: Array, count: int) -> OutputKind:
    """Judged from the outputs for `count` samples."""
    if outputs.ndim not in (1, 2) or len(outputs) != count:
        raise ValueError(f"its output has the shape {outputs.shape}, not ({count}, classes)")
    if outputs.ndim == 1 and outputs.dtype.kind != "f":
        return "labels"
    check_finite(outputs)
    within = outputs.min() >= 0 and outputs.max() <= 1
    if outputs.ndim == 1 and (outputs == np.rint(outputs)).all() and outputs.min() >= 0:
        return "labels"
    if outputs.ndim == 1 or outputs.shape[1] == 1:
        return "probability" if within else "logit"
    return "probabilities" if within and np.allclose(outputs.sum(axis=1), 1, atol=1e-2) else "logits"


def check_finite(outputs: Array) -> None:
    # A log-probability may be -inf.
    if outputs.dtype.kind == "f" and not np.isfinite(outputs.reshape(len(outputs), -1).max(axis=1)).all():
        raise InputError("The model's outputs hold NaN or infinity. Check its weights, and --normalize.")


def as_logits(outputs: Batch, kind: OutputKind) -> Batch:
    """A single output is that of the second class."""
    library = library_of(outputs)
    logits = outputs
    if kind == "probabilities":
        logits = library.log(outputs + _TINY)
    elif kind != "logits":
        single = outputs.reshape(-1)
        if kind == "probability":
            single = library.log(single + _TINY) - library.log(1 - single + _TINY)
        logits = library.stack([library.zeros_like(single), single], 1)
    return logits
