"""The convolutional network of Appendix K."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom.adapters.backends import torch_module

# The paper gives no widths or strides. These are each convolution's multiple of the width, and its stride.
_LAYERS = ((1, 1), (2, 2), (2, 1), (4, 2), (4, 2))


def cnn(shape: Sequence[int], classes: int, width: int = 32) -> Any:
    """Five convolutions with batch normalisation and ReLU, and one linear layer.

    `shape` is that of a Dataset, (height, width) or (height, width, channels). The network takes NCHW batches.
    """
    if len(shape) not in (2, 3):
        raise InputError(f"The network needs the shape of an image, not {tuple(shape)}.")
    nn = torch_module().nn
    rows, columns, channels = (*shape, 1)[:3]
    layers = []
    for multiple, stride in _LAYERS:
        wider = multiple * whole_number(width, "--width")
        layers += [nn.Conv2d(channels, wider, 3, stride, padding=1, bias=False), nn.BatchNorm2d(wider), nn.ReLU()]
        rows = -(-rows // stride)
        columns = -(-columns // stride)
        channels = wider
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(rows * columns * channels, classes))
    return network.to(memory_format=torch_module().channels_last)  # Narrow convolutions run faster so.
