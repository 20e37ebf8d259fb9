"""What a probe is asked to do, and one model's turn at it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.attacks.projected_gradient import UNIT_RANGE, Bounds
from wiggleroom.models.attacks.threats import Budget, Threat
from wiggleroom.models.loading.model import Model
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.result import Result


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The same for every model, so that they are compared on the same samples."""

    result: Result
    held_out: LabelledData | None
    samples: int | None  # None for all
    epsilons: tuple[Epsilon, ...]
    budget: Budget | None = None
    attack: Literal["standard", "quick"] = "quick"
    draws: int
    seed: int
    progress: Progress
    baseline_positions: Array | None = None  # the samples of a baseline that was probed earlier

    @property
    def test_set(self) -> LabelledData:
        return self.result.data if self.held_out is None else self.held_out

    @property
    def test_set_name(self) -> Literal["training", "held-out"]:
        return "training" if self.held_out is None else "held-out"

    @property
    def test_positions(self) -> Array:
        return self.choose(len(self.test_set)) if self.baseline_positions is None else self.baseline_positions

    @property
    def threats(self) -> tuple[Threat, ...]:
        return self.epsilons if self.budget is None else (*self.epsilons, self.budget)

    @property
    def bounds(self) -> Bounds:
        return UNIT_RANGE if self.result.data.is_picture else None

    def choose(self, count: int) -> Array:
        """The seeded sample among so many positions, in order."""
        return np.sort(np.random.default_rng(self.seed).permutation(count)[: self.samples])


@dataclass(frozen=True)
class Probe:
    name: str
    model: Model
    plan: Plan

    def batches(self, data: LabelledData, positions: Array, title: str) -> Iterator[tuple[slice, Array]]:
        """Under a progress bar: each batch's share of the `positions`, and its samples."""
        size = self.model.caller.batch_size
        with self.plan.progress.bar(f"{self.name}: {title}", len(positions)) as advance:
            for start in range(0, len(positions), size):
                batch = slice(start, start + size)
                yield batch, data.features.take(positions[batch], np.float64)
                advance(len(positions[batch]))


@dataclass(frozen=True)
class Tested:
    """The model's answers on the seeded sample of the test set."""

    positions: Array
    truth: Array  # positions among the training set's classes; -1 for a class that it lacks
    columns: Array  # the model's top outputs
    correct: Array

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([self.correct[self.truth == label].mean() for label in np.unique(self.truth)]))


def classify_test_sample(probe: Probe) -> Tested:
    test_set = probe.plan.test_set
    positions = probe.plan.test_positions
    truth = test_set.labels_among(probe.plan.result.data.classes)[positions]
    batches = probe.batches(test_set, positions, "accuracy")
    columns = np.concatenate([probe.model.predict(x).columns for _, x in batches])
    correct = (probe.model.classes_of[columns] == truth) & (truth >= 0)
    return Tested(positions, truth, columns, correct)


def refuse_near_chance(probe: Probe, tested: Tested) -> None:
    chance = 1 / len(probe.plan.result.data.classes)
    least = min(chance + 0.15 * (1 - chance), 3 * chance + len(tested.positions) ** -0.5)
    if tested.balanced_accuracy < least:
        raise InputError(
            f"Its accuracy is near chance: {tested.accuracy:.1%}, or {tested.balanced_accuracy:.1%} with the classes "
            f"weighted alike, where guessing gives {chance:.1%}. Likely causes: the class order (--classes), the "
            f"normalisation (--normalize), the layout (--layout, now {probe.model.caller.layout}) or untrained "
            "weights (--weights). --force goes on."
        )
