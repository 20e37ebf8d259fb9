"""Whether a model is a function of each sample alone, as every measure assumes."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.models.loading.calling import Caller

_ALIKE_SAMPLES = 8
_ROUNDING = 1e-3  # as a share of the outputs' range
_QUANTISATION = 0.05


def check_is_function(caller: Caller, trial: Array, outputs: Array, columns: Array, has_scores: bool) -> list[str]:
    """Refuse a model that is random or looks at the rest of its batch. Gives a note where that is slight."""
    again = caller.outputs(trial)
    are_close = has_scores and np.allclose(outputs, again, rtol=1e-3, atol=1e-4 * _largest(outputs))
    if not (are_close or np.array_equal(outputs, again)):
        raise InputError("The model is random: it gives other outputs for the same inputs. Export it in eval mode.")

    # A batch of one predicted class has other statistics than a mixed one.
    alike = np.flatnonzero(columns == np.bincount(columns).argmax())[:_ALIKE_SAMPLES]
    apart = caller.outputs(trial[alike])
    if has_scores:
        extent = float(np.ptp(outputs[np.isfinite(outputs)].astype(float)))
        with np.errstate(invalid="ignore"):
            change = _largest(apart.astype(float) - outputs[alike]) / max(extent, 0.01 * _largest(outputs), 1e-30)
    else:
        change = float(np.sum(apart != outputs[alike]) > 1)  # Rounding may tip one.
    if change > _QUANTISATION:
        raise InputError(
            "Its output for a sample depends on the rest of the batch, as BatchNorm's does in training mode. Call "
            "eval() on the model before you export or trace it, and scale by stored statistics, not by the batch's."
        )
    if change > _ROUNDING:
        return [f"Its outputs vary with the rest of the batch, by {change:.1%} of their range, as when quantised."]
    return []


def _largest(values: Array) -> float:
    """A log-probability may be -inf."""
    return float(np.abs(values[np.isfinite(values)].astype(float)).max(initial=0))
