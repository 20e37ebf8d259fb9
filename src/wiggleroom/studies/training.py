"""The one training loop, plain or adversarial, and the accuracy of what it trains."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from wiggleroom._core.pytorch import scores_in, torch
from wiggleroom._core.types import Array
from wiggleroom.models.attacks.quick import UNIT_RANGE, Logits, attack, ball, hardest
from wiggleroom.results.epsilon import Epsilon

BATCH_SIZE = 128


class Images(NamedTuple):
    x: torch.Tensor  # NCHW, float32
    y: torch.Tensor

    @classmethod
    def of(cls, images: Array, labels: Array) -> Images:
        x = torch.tensor(images.reshape(*images.shape[:3], -1), dtype=torch.float32).permute(0, 3, 1, 2)
        return cls(x.contiguous(), torch.tensor(labels, dtype=torch.int64))

    def first(self, count: int) -> Images:
        return Images(self.x[:count], self.y[:count])

    def at(self, positions: Array) -> Images:
        return Images(self.x[positions], self.y[positions])

    def joined(self, other: Images) -> Images:
        return Images(torch.cat([self.x, other.x]), torch.cat([self.y, other.y]))


class Threat(NamedTuple):
    """The attack of adversarial training."""

    norm: str
    radius: float | Array  # one number, or one for each training sample
    steps: int


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch, and afterwards put its generators back as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        yield


def train(
    network: torch.nn.Module, images: Images, epochs: int, device: torch.device, threat: Threat | None = None
) -> Iterator[int]:
    """Adam at its default rate, with no augmentation. After each epoch, yields it with the network in eval mode."""
    optimizer = torch.optim.Adam(network.to(device).parameters(), fused=device.type in ("cpu", "cuda"))
    logits = _logits_of(network)
    radii = torch.as_tensor(0 if threat is None else threat.radius, dtype=torch.float32).expand(len(images.y))
    order_seed = int(torch.randint(1 << 62, ()))
    for epoch in range(epochs):
        for batch in batches(len(images.y), order_seed, epoch):
            if len(batch) == 1:  # Batch normalisation needs two.
                continue
            x = images.x[batch].to(device)
            y = images.y[batch].to(device)
            if threat is not None:
                network.eval()  # The attack must not move the batch statistics.
                x = hardest(logits, x, y, ball(x, threat.norm, radii[batch], UNIT_RANGE), threat.steps)
            network.train()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(x), y).backward()
            optimizer.step()
        network.eval()
        yield epoch


def batches(count: int, seed: int, epoch: int) -> list[torch.Tensor]:
    """A random order that paired runs share, since it draws on nothing that an attack or a dropout layer does.

    Samples added at the end fall between the others and leave their order as it is. The short batch comes first, so
    that the last batches, which leave the deepest mark on the network, are nearly the same too.
    """
    order = torch.as_tensor(np.random.default_rng([seed, epoch]).random(count).argsort())
    return list(reversed(order.split(BATCH_SIZE)))


def accuracy(network: torch.nn.Module, images: Images, device: torch.device, epsilon: Epsilon | None = None) -> float:
    """Clean, or at a radius under a projected-gradient attack, which gives an upper bound."""
    logits = _logits_of(network)
    right = 0
    for x, y in zip(images.x.split(BATCH_SIZE), images.y.split(BATCH_SIZE), strict=True):
        x = x.to(device)
        y = y.to(device)
        with torch.no_grad():
            correct = logits(x).argmax(1) == y
        if epsilon is not None and epsilon.radius and correct.any():
            region = ball(x[correct], epsilon.norm, float(epsilon.radius), UNIT_RANGE)
            correct = ~attack(logits, x[correct], y[correct], region).found
        right += int(correct.sum())
    return right / len(images.y)


def weights_of(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return network.cpu().state_dict()


def _logits_of(network: torch.nn.Module) -> Logits:
    return lambda x: scores_in(network(x))
