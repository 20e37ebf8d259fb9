"""A PyTorch model's scores with their gradients, for searches that work on arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Array
from wiggleroom.models.attacks.quick import Logits
from wiggleroom.models.loading.model import Model

Weigh: TypeAlias = Callable[[slice, Array], Array]  # from some points' scores to the weight of each in the loss


class Slopes(NamedTuple):
    scores: Array
    slopes: Array  # of the weighted sum of each point's scores; 0 where it is not finite


@dataclass(frozen=True)
class Gradients:
    model: Model
    logits: Logits
    shape: tuple[int, ...]  # of one sample

    def at(self, points: Array, weigh: Weigh) -> Slopes:
        size = self.model.caller.batch_size
        batches = [self._batch(points, slice(start, start + size), weigh) for start in range(0, len(points), size)]
        return Slopes(*map(np.concatenate, zip(*batches, strict=True)))

    def scores(self, points: Array) -> Array:
        return self.at(points, lambda _, scores: np.zeros_like(scores)).scores

    def _batch(self, points: Array, batch: slice, weigh: Weigh) -> Slopes:
        inputs = self.model.tensor(points[batch].reshape(-1, *self.shape)).requires_grad_()
        with torch.enable_grad():
            logits = self.logits(inputs)
        scores = _as_array(logits.nan_to_num())
        weights = torch.as_tensor(weigh(batch, scores), dtype=logits.dtype, device=logits.device)
        (slopes,) = torch.autograd.grad(logits, inputs, weights, materialize_grads=True)
        return Slopes(scores, _as_array(slopes.nan_to_num(0, 0, 0)).reshape(len(scores), -1))


def _as_array(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().double().numpy()
