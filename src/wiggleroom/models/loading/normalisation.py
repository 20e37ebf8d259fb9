"""`--normalize`: the mean and deviation that a model was trained with."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Self, cast

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import torch
from wiggleroom._core.types import Array

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Normalisation(NamedTuple):
    """Each is one number, or one for each channel."""

    mean: Array
    std: Array

    @classmethod
    def parse(cls, spec: object, shape: tuple[int, ...]) -> Self:
        """From "imagenet", "MEAN:STD", a pair or None, for samples of this shape."""
        try:
            mean, std = (np.array(side, np.float64).ravel() for side in _sides(spec))
        except (TypeError, ValueError):
            raise InputError(
                f"--normalize takes imagenet or MEAN:STD, such as 0.5:0.25 or 0.5,0.5,0.5:1,1,1, not {spec!r}."
            ) from None
        channels = 1 if len(shape) == 2 else shape[-1]
        fits = {len(mean), len(std)} <= {1, channels}
        if not (fits and (std > 0).all() and np.isfinite([*mean, *std]).all()):
            raise InputError(
                f"--normalize needs a positive deviation, and 1 or {channels} numbers on each side for this data."
            )
        return cls(mean, std)

    @property
    def changes_nothing(self) -> bool:
        return bool((self.mean == 0).all() and (self.std == 1).all())

    def as_layer(self) -> torch.nn.Module:
        """For NCHW batches. It has no state, so a state dict holds the network's own alone."""
        mean, std = (torch.tensor(part, dtype=torch.float32).view(-1, 1, 1) for part in self)

        class Normalise(torch.nn.Module):
            def forward(self, x: torch.Tensor) -> torch.Tensor:
                return (x - mean.to(x)) / std.to(x)

        return Normalise()


def _sides(spec: object) -> Iterable[object]:
    if isinstance(spec, str):
        return _IMAGENET if spec.lower() == "imagenet" else [side.split(",") for side in spec.split(":")]
    return cast(Iterable[object], spec or (0, 1))
