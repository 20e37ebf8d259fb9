"""A model's accuracy on the test sample, clean and under attack."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.adapters.pytorch import torch
from wiggleroom.models.attacks.quick import ATTACK_STEPS, attack, ball
from wiggleroom.models.plan import Probe
from wiggleroom.results.epsilon import Epsilon
from wiggleroom.results.schema.probe import AttackedAccuracy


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
    positions = probe.plan.choose(len(test_set))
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


def attacked_accuracy(probe: Probe, tested: Tested, epsilon: Epsilon) -> AttackedAccuracy:
    radius = float(epsilon.radius)
    robust = tested.correct.copy()
    for batch, x in probe.batches(probe.plan.test_set, tested.positions, f"attack at {epsilon}"):
        start = probe.model.tensor(x)
        columns = torch.as_tensor(tested.columns[batch]).to(start.device)
        region = ball(start, epsilon.norm, radius, probe.plan.bounds)
        robust[batch] &= ~attack(probe.model.logits, start, columns, region).found.cpu().numpy()
    return AttackedAccuracy(norm=epsilon.norm, epsilon=radius, accuracy=robust.mean(), steps=ATTACK_STEPS)
