"""The networks that a study trains: the convolutional one of Appendix K, or the user's own."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom._core.pytorch import is_module, torch
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.loading import backends
from wiggleroom.models.loading.normalisation import Normalisation
from wiggleroom.options.commands import StudyOptions

NetworkFactory: TypeAlias = Callable[[], "torch.nn.Module"]

# The paper gives no widths or strides. These are each convolution's multiple of the width, and its stride.
_LAYERS = ((1, 1), (2, 2), (2, 1), (4, 2), (4, 2))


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
        backend = backends.load(options.robust, options.weights)
        if backend.module is None or backend.kind == "torch.export":
            raise InputError(f"A model of the kind {backend.kind} cannot be trained on. Give --robust file.py:factory.")
        return partial(copy.deepcopy, backend.module)
    if options.model is None:
        return partial(cnn, data.features.shape, len(data.classes), options.width)
    if isinstance(options.model, str):
        return partial(backends.build, options.model)
    if is_module(options.model) or not callable(options.model):
        raise InputError("`model` must be a function that returns a fresh network, since each run needs its own.")
    return cast(Callable[[], object], options.model)
