"""A model as a classifier of the audited samples: their layout and scale in, the data's classes out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array
from wiggleroom.adapters.backends import Backend
from wiggleroom.adapters.calling import Caller
from wiggleroom.adapters.classes import answer_columns, given_labels, score_labels
from wiggleroom.adapters.layouts import laid_out, layouts_to_try
from wiggleroom.adapters.normalisation import Normalisation
from wiggleroom.adapters.outputs import check_shape, checked_outputs, checked_threshold, meaning_of
from wiggleroom.adapters.pytorch import evaluating, torch
from wiggleroom.adapters.units import AUDITED, checked_model_input, raw_units
from wiggleroom.data.labelled import LabelledData
from wiggleroom.data.labels import class_named

_TRIAL_SAMPLES = 64


@dataclass(frozen=True)
class Preparation:
    """What the user says of how to call one model."""

    normalize: object = None
    layout: str | None = None
    classes: object = None
    outputs: object = None
    threshold: object = None
    model_input: object = None
    device: object = None
    batch_size: int = 128


class Prediction(NamedTuple):
    columns: Array  # each sample's top output
    confidence: Array  # its softmax; NaN for a model that gives only labels


class Model:
    """Use `Model.ready`. Its outputs are *columns*: `labels` names each, and `classes_of` gives its class, or -1."""

    def __init__(
        self, backend: Backend, data: LabelledData, preparation: Preparation, like: torch.Tensor | None
    ) -> None:
        spread_out = np.linspace(0, len(data) - 1, min(len(data), _TRIAL_SAMPLES)).astype(int)
        trial = data.features.take(spread_out, np.float64)
        normalisation = Normalisation.parse(preparation.normalize, data.features.shape)
        layouts = layouts_to_try(preparation.layout, backend.kind, data)
        model_input = checked_model_input(preparation.model_input) or "audited"
        units = raw_units(data) if model_input == "raw" else AUDITED
        callers = [
            Caller(backend, normalisation, layout, preparation.batch_size, like, model_input, units)
            for layout in layouts
        ]
        self.backend = backend
        self.preparation = preparation
        self.caller, outputs = _first_that_works(callers, trial)
        self.meaning = meaning_of(
            outputs, checked_outputs(preparation.outputs), checked_threshold(preparation.threshold)
        )
        self.output_kind = self.meaning.kind
        self.has_scores = self.output_kind != "labels"
        self.scores_decide = self.has_scores  # whether the largest score is, by construction, the label
        self.notes = list(backend.notes)

        given = given_labels(backend.classes if preparation.classes is None else preparation.classes, data)
        self._answer_columns = answer_columns(given, data)
        if self.output_kind == "labels":
            self.labels = given or list(data.classes)
        else:
            self.labels = score_labels(given, max(2, outputs.size // len(outputs)), data)
        self.classes_of = np.array([data.classes.index(name) if name in data.classes else -1 for name in self.labels])

        _refuse_randomness(outputs, self.caller.outputs(trial))
        self.differentiable = backend.module is not None and self.has_scores and self._passes_gradients(trial[:2])

    @classmethod
    @contextmanager
    def ready(cls, backend: Backend, data: LabelledData, preparation: Preparation) -> Iterator[Model]:
        with nullcontext() if backend.module is None else evaluating(backend.module, preparation.device) as like:
            yield cls(backend, data, preparation, like)

    def tensor(self, samples: Array) -> torch.Tensor:
        return self.caller.tensor(samples)

    def logits(self, samples: torch.Tensor) -> torch.Tensor:
        """With gradients."""
        return self.meaning.logits(self.caller.outputs_with_gradients(samples))

    def scores(self, samples: Array) -> Array:
        """The logits of any kind of model, without gradients."""
        return self.meaning.logits(self.caller.outputs(samples).astype(np.float64))

    def predict(self, samples: Array) -> Prediction:
        if self.output_kind != "labels":
            scores = self.scores(samples)
            return Prediction(scores.argmax(axis=1), softmax(scores, axis=1).max(axis=1))
        answers = [class_named(answer, self._answer_columns) for answer in self.caller.outputs(samples).ravel()]
        if stray := set(answers) - set(self._answer_columns):
            raise InputError(
                f"The model answers {listing(sorted(stray))}, which is not a class of the data. See --classes."
            )
        columns = np.array([self._answer_columns[answer] for answer in answers])
        return Prediction(columns, np.full(len(samples), np.nan))

    def _passes_gradients(self, samples: Array) -> bool:
        inputs = self.tensor(samples).requires_grad_()
        try:
            with torch.enable_grad():
                torch.autograd.grad(self.logits(inputs).sum(), inputs)
        except Exception:  # It works without gradients, so it detaches, leaves PyTorch or has no derivative.
            return False
        return True


def _first_that_works(callers: list[Caller], trial: Array) -> tuple[Caller, Array]:
    """The first caller whose layout the model accepts, with its outputs for the trial samples."""
    failures = []
    for caller in callers:
        try:
            outputs = caller.outputs(trial)
            check_shape(outputs, len(trial))
            return caller, outputs
        except InputError:
            raise
        except Exception as error:  # Whatever the user's model raises.
            lines = str(error).strip().splitlines() or [type(error).__name__]
            failures.append(f"{caller.layout}, shape {laid_out(trial, caller.layout).shape}: {lines[-1][:200]}")
    raise InputError(
        f"The model does not take the audited samples as {failures[0]}. See --layout, and the audit's --size."
    )


def _refuse_randomness(first: Array, again: Array) -> None:
    if not (np.array_equal(first, again) or np.allclose(first, again, rtol=1e-3, atol=1e-4 * np.abs(first).max())):
        raise InputError("The model is random: it gives other outputs for the same inputs. Export it in eval mode.")
