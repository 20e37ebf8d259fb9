"""What a model's outputs mean, and how to turn any of them into logits."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.pytorch import Batch, library_of
from wiggleroom._core.types import Array

OutputKind: TypeAlias = Literal["logits", "probabilities", "scores", "logit", "probability", "score", "labels"]

_SINGLE: dict[str, OutputKind] = {"logits": "logit", "probabilities": "probability", "scores": "score"}
_TINY = 1e-30


class Meaning(NamedTuple):
    kind: OutputKind
    threshold: float | None = None  # above which a sample has the second class; None for the kind's usual cut

    @property
    def is_single(self) -> bool:
        return self.kind in _SINGLE.values()

    def logits(self, outputs: Batch) -> Batch:
        """With the threshold folded in, so that the largest is the label."""
        if self.threshold is None:
            return as_logits(outputs, self.kind)
        second = outputs if self.is_single else outputs[:, 1]
        odds = _log_odds(second.reshape(-1), self.threshold) if self.kind.startswith("probab") else None
        return as_logits(second - self.threshold if odds is None else odds, "logit")


def checked_outputs(asked: object) -> str | None:
    if asked is not None and asked not in (*_SINGLE, "labels"):
        raise InputError(f"--outputs is one of {listing([*_SINGLE, 'labels'])}, not {asked!r}.")
    return asked


def checked_threshold(asked: object) -> float | None:
    if asked is None:
        return None
    try:
        threshold = float(cast(str, asked))
    except (TypeError, ValueError):
        threshold = math.nan
    if not math.isfinite(threshold):
        raise InputError(f"--threshold takes a number, not {asked!r}.")
    return threshold


def meaning_of(outputs: Array, stated: str | None, threshold: float | None) -> Meaning:
    """What the user or the model states, checked against some outputs; else what those look like."""
    if stated is None:
        kind = output_kind(outputs, len(outputs))
        if threshold is not None and kind not in ("probabilities", "logits") and outputs.dtype.kind in "iuf":
            kind = "probability" if kind == "probability" and 0 < threshold < 1 else "score"
    else:
        kind = _stated_kind(outputs, stated)
    meaning = Meaning(kind, threshold)
    if threshold is None:
        return meaning
    if not (meaning.is_single or (kind == "probabilities" and outputs.shape[1] == 2 and _sum_to(outputs, 1))):
        given = kind if kind == "labels" else f"{outputs.shape[1]} {kind}"
        raise InputError(
            f"--threshold cuts a single output, or the second of two probabilities, and the model gives {given}. "
            "To give it to one model only, put NAME= in front."
        )
    if kind.startswith("probab") and not 0 < threshold < 1:
        raise InputError(f"--threshold must lie between 0 and 1 for a probability, and is {threshold:g}.")
    return meaning


def _stated_kind(outputs: Array, stated: str) -> OutputKind:
    is_single = outputs.size == len(outputs)
    if stated == "labels":
        if not is_single:
            raise InputError(f"--outputs labels: the model gives {outputs.shape[1]} values for each sample, not one.")
        return "labels"
    if outputs.dtype.kind not in "biuf":
        raise InputError(
            f"--outputs {stated}: the model gives text, such as {outputs.flat[0]!r}. Use --outputs labels."
        )
    if stated == "probabilities" and (outputs.min() < 0 or (is_single and outputs.max() > 1)):
        raise InputError(
            f"--outputs probabilities: the model gives values from {outputs.min():.3g} to {outputs.max():.3g}. Use "
            "--outputs logits, or --outputs scores and for a single output its --threshold."
        )
    return _SINGLE[stated] if is_single else cast(OutputKind, stated)


def check_shape(outputs: Array, count: int) -> None:
    if outputs.ndim not in (1, 2) or len(outputs) != count:
        raise ValueError(f"its output has the shape {outputs.shape}, not ({count}, classes)")
    if outputs.size != count and outputs.dtype.kind not in "biuf":
        raise ValueError(f"it gives {outputs.shape[1]} outputs for each sample, and they are not numbers")


def output_kind(outputs: Array, count: int) -> OutputKind:
    """Judged from the outputs for `count` samples."""
    check_shape(outputs, count)
    is_single = outputs.size == count
    if is_single and outputs.dtype.kind != "f":
        return "labels"
    check_finite(outputs)
    if outputs.ndim == 1 and (outputs == np.rint(outputs)).all() and outputs.min() >= 0:
        return "labels"
    if is_single:
        return "probability" if outputs.min() >= 0 and outputs.max() <= 1 else "logit"
    return "probabilities" if _sum_to(outputs, 1) or _sum_to(outputs, 100) else "logits"


def _sum_to(outputs: Array, whole: float) -> bool:
    return bool(outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), whole, rtol=1e-2, atol=0))


def check_finite(outputs: Array, hint: str = "") -> None:
    # A log-probability may be -inf.
    if outputs.dtype.kind == "f" and not np.isfinite(outputs.reshape(len(outputs), -1).max(axis=1)).all():
        raise InputError(f"The model's outputs hold NaN or infinity. Check its weights, and --normalize.{hint}")


def as_logits(outputs: Batch, kind: OutputKind) -> Batch:
    """A single output is that of the second class."""
    if kind in ("logits", "scores"):
        return outputs
    if kind == "probabilities":
        return _log(outputs)
    single = outputs.reshape(-1)
    if kind == "probability":
        single = _log_odds(single, 0.5)
    library = library_of(outputs)
    logits: Batch = library.stack([library.zeros_like(single), single], 1)
    return logits


def _log_odds(probability: Batch, threshold: float) -> Batch:
    """Less those of the threshold, in a form that is exactly 0 there."""
    odds: Batch = _log(probability / threshold) - _log((1 - probability) / (1 - threshold))
    return odds


def _log(probabilities: Batch) -> Batch:
    """Finite even where an output that looked like a probability has left [0, 1]."""
    logarithms: Batch = library_of(probabilities).log(probabilities.clip(min=0) + _TINY)
    return logarithms
