"""Checks of whether a model's gradients can be trusted to guide an attack. They are rules of thumb."""

from __future__ import annotations

from functools import partial

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.models.attacks.ascent import loss_weights
from wiggleroom.models.attacks.gradients import Gradients
from wiggleroom.models.attacks.trial import Trial

NO_GRADIENT = "no gradient reaches its input"

_MOST_FLAT = 0.05  # the share of samples at which an honest network may have no slope
_LEAST_KEPT = 0.1  # the share of the gain that a gradient promises, and that a small step along it must bring
_MOST_MISSED = 0.02


def misleading_slopes(trial: Trial, gradients: Gradients, step: Array) -> str | None:
    """What is wrong with the gradients at these samples, if anything. Each feature is moved by its `step`."""
    rows = trial.rows
    samples = trial.region.centres[rows]
    scores = gradients.scores(samples)
    weigh = partial(loss_weights, trial, rows, trial.rivals(rows, scores, 1)[:, 0])
    slopes = gradients.at(samples, weigh).slopes
    sloped = slopes.any(axis=1)
    if np.mean(~sloped) > _MOST_FLAT:
        return f"its gradient is zero at {np.mean(~sloped):.0%} of the samples"

    moved = trial.region.take(rows).within_bounds(samples + step * np.sign(slopes))
    promised = np.einsum("ij,ij->i", slopes, moved - samples)
    gained = (weigh(slice(None), scores) * (gradients.scores(moved) - scores)).sum(axis=1)
    if np.mean(gained < _LEAST_KEPT * promised) > 0.5:
        return "a small step along its gradient does not do what the gradient promises"
    return None


def missed_by_gradients(missed: int, attacked: int) -> str | None:
    """Searches that need no gradient are the weaker ones, so they should find next to nothing afterwards."""
    if missed >= max(2, _MOST_MISSED * attacked):
        return f"searches without gradients broke {missed:,} samples that withstood its gradients"
    return None
