"""The networks that a study trains, the one training loop, plain or adversarial, and the accuracy that they reach."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom._core.pytorch import is_module, scores_in, torch
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.attacks.projected_gradient import UNIT_RANGE, Logits, attack, ball, hardest
from wiggleroom.models.loading import loader
from wiggleroom.models.loading.inputs import Normalisation
from wiggleroom.options.commands import StudyOptions
from wiggleroom.results.epsilon import Epsilon

NetworkFactory: TypeAlias = Callable[[], "torch.nn.Module"]

# The paper gives no widths or strides. These are each convolution's multiple of the width, and its stride.
_LAYERS = ((1, 1), (2, 2), (2, 1), (4, 2), (4, 2))
BATCH_SIZE = 128


def cnn(shape: Sequence[int], classes: int, width: int = 32) -> torch.nn.Sequential:
    """Five convolutions with batch normalisation and ReLU, and one linear layer.

    `shape` is that of a Dataset, (height, width) or (height, width, channels). The network takes NCHW batches.
    """
    if len(shape) not in (2, 3):
        raise InputError(f"The network needs the shape of an image, not {tuple(shape)}.")
    nn = torch.nn
    rows, columns, channels = (*shape, 1)[:3]
    layers: list[torch.nn.Module] = []
    for multiple, stride in _LAYERS:
        wider = multiple * whole_number(width, "--width")
        convolution = nn.Conv2d(channels, wider, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(wider), nn.ReLU(inplace=True)]
        rows = -(-rows // stride)
        columns = -(-columns // stride)
        channels = wider
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(rows * columns * channels, classes))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # Narrow convolutions run faster so.
    return network


def network_factory(data: LabelledData, options: StudyOptions) -> NetworkFactory:
    """Makes the network that each run starts from: a fresh one, or a copy of the given robust one."""
    build = _builder(data, options)
    normalisation = None if options.normalize is None else Normalisation.parse(options.normalize, data.features.shape)

    def make() -> torch.nn.Module:
        network = build()
        if not is_module(network):
            raise InputError(f"The model factory must return a torch module, not a {type(network).__name__}.")
        return network if normalisation is None else torch.nn.Sequential(normalisation.as_layer(), network)

    return make


def _builder(data: LabelledData, options: StudyOptions) -> Callable[[], object]:
    if options.robust is not None:
        backend = loader.load(options.robust, options.weights)
        if backend.module is None or backend.kind == "torch.export":
            raise InputError(f"A model of the kind {backend.kind} cannot be trained on. Give --robust file.py:factory.")
        return partial(copy.deepcopy, backend.module)
    if options.model is None:
        return partial(cnn, data.features.shape, len(data.classes), options.width)
    if isinstance(options.model, str):
        return partial(loader.build, options.model)
    if is_module(options.model) or not callable(options.model):
        raise InputError("`model` must be a function that returns a fresh network, since each run needs its own.")
    return cast(Callable[[], object], options.model)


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
