"""What a model's outputs mean, and how to turn any of them into logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array

_TINY = 1e-30


def meaning(outputs: Array, count: int) -> str:
    """One of "logits", "probabilities", "logit", "probability" and "labels", judged from some outputs."""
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


def as_logits(outputs: Any, kind: str, xp: Any) -> Any:
    """`xp` is numpy or torch. A single output is that of the second class."""
    if kind == "logits":
        return outputs
    if kind == "probabilities":
        return xp.log(outputs + _TINY)
    single = outputs.reshape(-1)
    if kind == "probability":
        single = xp.log(single + _TINY) - xp.log(1 - single + _TINY)
    return xp.stack([xp.zeros_like(single), single], 1)
