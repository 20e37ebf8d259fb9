"""The one training loop, plain or adversarial, and the accuracy of what it trains."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.adapters.backends import tensor_of, torch_module
from wiggleroom.models.attacks import attack, ball, hardest

BATCH_SIZE = 128
UNIT = (0.0, 1.0)


class Images(NamedTuple):
    x: Any  # NCHW, float32
    y: Any

    @classmethod
    def of(cls, images: Array, labels: Array) -> Images:
        torch = torch_module()
        x = torch.tensor(images.reshape(*images.shape[:3], -1), dtype=torch.float32).permute(0, 3, 1, 2)
        return cls(x.contiguous(), torch.tensor(labels, dtype=torch.int64))

    def first(self, count: int) -> Images:
        return Images(self.x[:count], self.y[:count])


class Threat(NamedTuple):
    norm: str
    radius: Any  # one number, or one for each training sample
    steps: int


@contextmanager
def seeded(seed: int, device: Any) -> Iterator[None]:
    """Seed PyTorch, and afterwards put its generators back as they were."""
    torch = torch_module()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        yield


def train(network: Any, images: Images, epochs: int, device: Any, threat: Threat | None = None) -> Iterator[int]:
    """Adam at its default rate, with no augmentation. After each epoch, yields it with the network in eval mode."""
    torch = torch_module()
    optimizer = torch.optim.Adam(network.to(device).parameters())
    radii = None if threat is None else torch.as_tensor(threat.radius, dtype=torch.float32).expand(len(images.y))

    def logits(x: Any) -> Any:
        return tensor_of(network(x))

    for epoch in range(epochs):
        for batch in torch.randperm(len(images.y)).split(BATCH_SIZE):
            if len(batch) == 1:  # Batch normalisation needs two.
                continue
            x = images.x[batch].to(device)
            y = images.y[batch].to(device)
            if threat is not None and radii is not None:
                network.eval()  # The attack must not move the batch statistics.
                x = hardest(logits, x, y, ball(x, threat.norm, radii[batch], UNIT), threat.steps)
            network.train()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(x), y).backward()
            optimizer.step()
        network.eval()
        yield epoch


def accuracy(network: Any, images: Images, device: Any, norm: str = "l2", radius: float = 0.0) -> float:
    """Clean, or with a radius under a projected-gradient attack, which gives an upper bound."""
    right = []
    for x, y in zip(images.x.split(BATCH_SIZE), images.y.split(BATCH_SIZE), strict=True):
        x = x.to(device)
        y = y.to(device)
        with torch_module().no_grad():
            correct = tensor_of(network(x)).argmax(1) == y
        if radius and correct.any():
            x = x[correct]
            y = y[correct]
            correct = ~attack(lambda points: tensor_of(network(points)), x, y, ball(x, norm, radius, UNIT))[0]
        right.append(int(correct.sum()))
    return float(np.sum(right) / len(images.y))
