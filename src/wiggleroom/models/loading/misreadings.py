"""Noticing, from the labels, that a model is being called or read otherwise than its maker meant."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.loading.model import Model
from wiggleroom.models.loading.units import is_rescaled

_MOST_SAMPLES = 512
_MOST_VALUES = 200_000  # of all the samples together, so that a network of large images is called on few
_FEWEST_SAMPLES = 32


def refuse_misreading(model: Model, data: LabelledData) -> None:
    """Ask for the option, where the user gave none and another reading fits the labels clearly better."""
    count = min(_MOST_SAMPLES, max(_FEWEST_SAMPLES, _MOST_VALUES // data.features.count))
    positions = np.sort(np.random.default_rng(0).permutation(len(data))[:count])
    samples = data.features.take(positions, np.float64)
    truth = data.labels[positions]
    preparation = model.preparation
    if preparation.model_input is None and is_rescaled(data) and model.backend.kind != "Hugging Face":
        _refuse_wrong_units(model, data, samples, truth)
    is_stated = (preparation.outputs or model.backend.outputs) not in (None, "scores")
    if model.meaning.is_single and model.meaning.threshold is None and not is_stated:
        _refuse_wrong_cut(model, samples, truth)


def _refuse_wrong_units(model: Model, data: LabelledData, samples: Array, truth: Array) -> None:
    own = model.classes_of[model.predict(samples).columns] == truth
    if not _is_clearly_better(np.ones_like(own), own, truth):
        return
    used = model.caller.model_input
    other_input = "raw" if used == "audited" else "audited"
    try:
        rival = Model(model.backend, data, replace(model.preparation, model_input=other_input), model.caller.like)
        other = rival.classes_of[rival.predict(samples).columns] == truth
    except InputError:
        return
    if _is_clearly_better(other, own, truth):
        forms = {"audited": "the audit's scaled features", "raw": "the data as it came"}
        raise InputError(
            f"It is right for {own.mean():.0%} of {len(truth)} training samples when given {forms[used]}, and for "
            f"{other.mean():.0%} when given {forms[other_input]}. Say which it takes: --model-input {other_input}, or "
            f"--model-input {used}."
        )


def _refuse_wrong_cut(model: Model, samples: Array, truth: Array) -> None:
    outputs = model.caller.outputs(samples).ravel()
    first, second = (outputs[truth == label] for label in model.classes_of)
    if not (len(first) and len(second)):
        return
    own_cut = 0.5 if model.output_kind == "probability" else 0.0
    own = model.classes_of[(outputs > own_cut).astype(int)] == truth
    low, high = np.median(first), np.median(second)
    usual = [cut for cut in (0.5, 50.0) if low < cut < high]
    if own_cut < low < high:  # Most samples of both classes lie above it.
        usual.append(float(f"{(low + high) / 2:.2g}"))
    for cut in usual:
        other = model.classes_of[(outputs > cut).astype(int)] == truth
        if _is_clearly_better(other, own, truth):
            raise InputError(
                f"Its single output, from {outputs.min():.3g} to {outputs.max():.3g}, is right for {own.mean():.0%} of "
                f"{len(truth)} training samples if cut at {own_cut:g} like a {model.output_kind}, and for "
                f"{other.mean():.0%} if cut at {cut:g}. Give the cut that you use, as --threshold {cut:g} or "
                f"--threshold {own_cut:g}."
            )


def _is_clearly_better(other: Array, own: Array, truth: Array) -> bool:
    """Whether one reading gets more samples right than chance explains, also with the classes weighted alike."""
    gained = np.count_nonzero(other & ~own)
    lost = np.count_nonzero(own & ~other)
    by_class = [other[truth == label].mean() - own[truth == label].mean() for label in np.unique(truth)]
    return bool(gained - lost > 2.5 * np.sqrt(gained + lost) and np.mean(by_class) > 0.02)
