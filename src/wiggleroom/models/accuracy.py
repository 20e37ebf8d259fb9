"""A model's accuracy on the test sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.models.plan import Probe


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
