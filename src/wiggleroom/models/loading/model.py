"""A model as a classifier of the audited samples: their layout and scale in, the data's classes out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np
from scipy.special import softmax

from wiggleroom._core.pytorch import evaluating, torch
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.loading.backend import Backend
from wiggleroom.models.loading.checks import check_is_function
from wiggleroom.models.loading.classes import Answers, labels_of, score_labels
from wiggleroom.models.loading.estimators import as_asked
from wiggleroom.models.loading.feeding import working_caller
from wiggleroom.models.loading.outputs import Meaning, checked_outputs, checked_threshold, meaning_of
from wiggleroom.models.loading.preparation import Preparation as Preparation

_TRIAL_SAMPLES = 64
_LARGE_SAMPLE = 10_000  # With more features than this, a quarter as many are tried.


class Prediction:
    def __init__(self, columns: Array, scores: Callable[[], Array] | None) -> None:
        self.columns = columns  # each sample's label, as a position among the model's
        self._scores = scores

    @cached_property
    def confidence(self) -> Array:
        """The softmax of that column; NaN for a model that gives only labels. It may cost a call of the model."""
        if self._scores is None:
            return np.full(len(self.columns), np.nan)
        return np.asarray(softmax(self._scores(), axis=1)[np.arange(len(self.columns)), self.columns])


class Model:
    """Use `Model.ready`. Its outputs are *columns*: `labels` names each, and `classes_of` gives its class, or -1."""

    def __init__(
        self, backend: Backend, data: LabelledData, preparation: Preparation, like: torch.Tensor | None
    ) -> None:
        stated = checked_outputs(preparation.outputs)
        self.preparation = preparation
        self.backend = backend = as_asked(backend, stated, checked_threshold(preparation.threshold))
        trial = _trial_samples(data)
        self.caller, outputs = working_caller(backend, data, preparation, like, trial)

        self.meaning = meaning_of(outputs, stated or backend.outputs, backend.threshold)
        if stated is None and self._is_saturated_probability(outputs, trial):
            self.meaning = Meaning("probability")
        self.output_kind = self.meaning.kind
        self.has_scores = self.output_kind != "labels"
        self.differentiable = self.has_scores and self._passes_gradients(trial[:2])

        given, class_notes = labels_of(backend, preparation.classes, data)
        if self.has_scores:
            self.labels = score_labels(given, max(2, outputs.size // len(outputs)), data)
        else:
            self.labels = given or list(data.classes)
        self.classes_of = np.array([data.classes.index(name) if name in data.classes else -1 for name in self.labels])
        self._answers = Answers(self.labels, given is not None, backend.classes, data)
        self._decide = self._decider(trial)
        # Whether the largest score is, by construction, the label.
        self.scores_decide = self.has_scores and (self._decide is None or backend.decides_by_scores)

        columns = (
            self.meaning.logits(outputs.astype(float)).argmax(axis=1) if self.has_scores else self._answers(outputs)
        )
        batch_notes = check_is_function(self.caller, trial, outputs, columns, self.has_scores)
        self.notes = [*backend.notes, *self.caller.notes, *class_notes, *batch_notes]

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
        """The logits of any model that `has_scores`, without gradients."""
        if not len(samples):
            return np.empty((0, len(self.labels)))
        return self.meaning.logits(self.caller.outputs(samples).astype(np.float64, copy=False))

    def predict(self, samples: Array) -> Prediction:
        if self._decide is None or not len(samples):
            scores = self.scores(samples)
            return Prediction(scores.argmax(axis=1), lambda: scores)
        columns = self._answers(self.caller.through(self._decide, samples))
        kept = samples.copy()
        return Prediction(columns, (lambda: self.scores(kept)) if self.has_scores else None)

    def _decider(self, trial: Array) -> Callable[..., object] | None:
        """What gives the labels, unless the largest score does."""
        decide = self.backend.decide
        if not self.has_scores:
            return decide or self.backend.call
        if decide is None or self.backend.classes is not None:
            return decide
        # Outside scikit-learn, a method called `predict` may give scores too.
        return decide if meaning_of(self.caller.through(decide, trial), None, None).kind == "labels" else None

    def _is_saturated_probability(self, outputs: Array, trial: Array) -> bool:
        """A sigmoid that gave only 0 and 1 looks like labels, but has a gradient."""
        is_binary = self.meaning.kind == "labels" and outputs.dtype.kind == "f" and outputs.max() <= 1
        return bool(is_binary) and self._passes_gradients(trial[:2])

    def _passes_gradients(self, samples: Array) -> bool:
        if self.backend.module is None:
            return False
        inputs = self.tensor(samples).requires_grad_()
        try:
            with torch.enable_grad():
                torch.autograd.grad(self.caller.outputs_with_gradients(inputs).sum(), inputs)
        except Exception:  # It works without gradients, so it detaches, leaves PyTorch or has no derivative.
            return False
        return True


def _trial_samples(data: LabelledData) -> Array:
    count = _TRIAL_SAMPLES if data.features.count <= _LARGE_SAMPLE else _TRIAL_SAMPLES // 4
    spread_out = np.linspace(0, len(data) - 1, min(len(data), count)).astype(int)
    return data.features.take(spread_out, np.float64)
