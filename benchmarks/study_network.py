"""The network of the runs in docs/studies.md: the paper's layers, with strides that make a step cheap."""

import torch
from torch import nn

LAYERS = ((8, 2), (16, 2), (16, 1), (32, 2), (32, 1))  # each convolution's channels and stride


def network(channels: int, side: int) -> nn.Module:
    layers: list[nn.Module] = []
    for wider, stride in LAYERS:
        convolution = nn.Conv2d(channels, wider, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(wider), nn.ReLU(inplace=True)]
        channels = wider
        side = -(-side // stride)
    whole = nn.Sequential(*layers, nn.Flatten(), nn.Linear(side * side * channels, 10))
    whole.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return whole


def fashion() -> nn.Module:
    return network(1, 28)


def cifar() -> nn.Module:
    return network(3, 32)
