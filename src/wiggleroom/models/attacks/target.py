"""A model with the samples on which it is attacked, and how those samples fared."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.attacks import masking
from wiggleroom.models.attacks.gradients import Gradients
from wiggleroom.models.attacks.quick import Bounds, Logits
from wiggleroom.models.attacks.see_through import seen_through
from wiggleroom.models.attacks.threats import Threat, region_around
from wiggleroom.models.attacks.trial import Trial
from wiggleroom.models.loading.affine import Affine, affine_form
from wiggleroom.models.loading.model import Model
from wiggleroom.results.epsilon import Epsilon

_KEPT_EXAMPLES = 6
_CHECKED_SAMPLES = 64
_SMALL_STEP = 0.005  # of each feature's spread
_STEP_OVER_ROUNDING = 0.05


@dataclass(frozen=True, eq=False)
class Target:
    """A model, and the samples on which it is attacked. *Numbers* count those samples."""

    name: str
    model: Model
    data: LabelledData  # the audited data
    test_set: LabelledData
    positions: Array  # in the test set
    truth: Array
    correct: Array
    bounds: Bounds
    seed: int
    progress: Progress

    def trial(self, numbers: Array, threat: Threat, random: np.random.Generator) -> Trial:
        features = self.test_set.features
        samples = features.take(self.positions[numbers], np.float64).reshape(len(numbers), -1)
        return Trial(
            self.model, features.shape, region_around(samples, threat, self.bounds), self.truth[numbers], random
        )

    @cached_property
    def linear_form(self) -> Affine | None:
        return affine_form(self.model, self.data.features)

    @property
    def affine(self) -> Affine | None:
        """The model's linear form, if that settles every attack."""
        known = self.model.classes_of[self.model.classes_of >= 0]
        return self.linear_form if len(set(known)) == len(known) else None

    @cached_property
    def gradients(self) -> Gradients | None:
        return Gradients(self.model, self.model.logits, self.data.features.shape) if self.model.differentiable else None

    @cached_property
    def hidden_gradients(self) -> Gradients | None:
        if self.model.backend.module is None:
            return None
        features = self.test_set.features
        logits = seen_through(self.model, features.take(self.positions[:_CHECKED_SAMPLES], np.float64))
        return None if logits is None else Gradients(self.model, logits, features.shape)

    @cached_property
    def flaw_of_gradients(self) -> str | None:
        """What can be seen to be wrong with a PyTorch model's gradients before any attack."""
        if self.model.backend.module is None or not self.correct.any():
            return None
        if self.gradients is None:
            return masking.NO_GRADIENT
        return self._flaw_of(self.gradients, _SMALL_STEP)

    @cached_property
    def hidden_gradients_work(self) -> bool:
        return self.hidden_gradients is not None and self._flaw_of(self.hidden_gradients, _STEP_OVER_ROUNDING) is None

    @property
    def logits(self) -> Logits:
        """For the measures that follow a gradient: seen through the model's mask, where it has one and that works."""
        if self.flaw_of_gradients and self.hidden_gradients_work:
            assert self.hidden_gradients is not None
            return self.hidden_gradients.logits
        return self.model.logits

    def _flaw_of(self, gradients: Gradients, step: float) -> str | None:
        numbers = np.flatnonzero(self.correct)[:_CHECKED_SAMPLES]
        trial = self.trial(numbers, Epsilon.parse("linf:0"), np.random.default_rng(self.seed))
        some = self.data.features.take(slice(None, None, max(1, len(self.data) // _CHECKED_SAMPLES)), np.float64)
        return masking.misleading_slopes(trial, gradients, step * some.std(axis=0).ravel())


@dataclass(eq=False)
class Outcome:
    standing: Array
    broken_by: Array  # the name of the search, for each sample that was right and fell
    examples: dict[int, Array] = field(default_factory=dict)  # where a few of them fell, by number
    masking: str | None = None  # the sign that the gradients mislead
    exact: bool = False
    steps: int = 0

    @classmethod
    def before_any_attack(cls, target: Target) -> Outcome:
        return cls(target.correct.copy(), np.full(len(target.correct), None, object))

    def carried_over(self) -> Outcome:
        """The start for a larger radius, at which all that has fallen falls too."""
        return Outcome(self.standing.copy(), self.broken_by.copy(), dict(self.examples), self.masking)

    def record(self, search: str, numbers: Array, points: Array) -> None:
        self.standing[numbers] = False
        self.broken_by[numbers] = search
        room = _KEPT_EXAMPLES - len(self.examples)
        self.examples |= dict(zip(numbers[:room].tolist(), points[:room].copy(), strict=True))
