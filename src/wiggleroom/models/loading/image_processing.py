"""A Hugging Face image processor as differentiable PyTorch, so that its model can be attacked in the audit's pixels.

Resizing and cropping are a matrix on each side of the image, which Pillow gives for any filter. Rescaling,
normalising and reordering the channels are an affine map of the colours, which is measured on the processor itself.
Their combination is accepted only if it gives what the processor gives for a trial image.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from PIL import Image

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import Batch, library_of, torch
from wiggleroom._core.types import Array

_TOLERANCE = 3 / 255  # The processor rounds to whole pixels after each side's resizing.
_USUAL_CROP = 224 / 256


@dataclass(frozen=True)
class _Steps(Generic[Batch]):
    rows: Batch  # (new height, height)
    columns: Batch  # (width, new width)
    colours: Batch  # (the model's channels, the image's)
    black: Batch  # (the model's channels, 1, 1)
    rows_first: bool  # The order shows only where a filter overshoots, and Pillow's varies.

    def of(self, images: Batch) -> Batch:
        """As Pillow does, this clips what a filter overshoots."""
        if self.rows_first:
            resized = ((self.rows @ images).clip(0, 1) @ self.columns).clip(0, 1)
        else:
            resized = (self.rows @ (images @ self.columns).clip(0, 1)).clip(0, 1)
        pixels: Batch = library_of(images).einsum("dc,nchw->ndhw", self.colours, resized) + self.black
        return pixels


class ImageProcessing:
    """Takes NCHW images in [0, 1]. Grey ones are repeated for a model of colour, and transparency is dropped."""

    def __init__(self, processor: Any, model_channels: int) -> None:
        self._processor = processor
        self._mode = "L" if model_channels == 1 else "RGB"
        self._steps: dict[object, _Steps[torch.Tensor]] = {}

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        _, channels, height, width = images.shape
        if channels > 4:
            raise ValueError(f"an image has at most 4 channels, not {channels}")
        images = images[:, : 3 if channels >= 3 else 1]
        key = (images.shape[1:], images.dtype, images.device)
        if key not in self._steps:
            steps = self._matching_steps(images.shape[1], height, width)
            parts = (steps.rows, steps.columns, steps.colours, steps.black)
            rows, columns, colours, black = (images.new_tensor(part.astype(np.float32)) for part in parts)
            self._steps[key] = _Steps(rows, columns, colours, black, steps.rows_first)
        return self._steps[key].of(images)

    def _matching_steps(self, channels: int, height: int, width: int) -> _Steps[Array]:
        plain = [self._processed(np.ones((1, height, width)) * colour[:, None, None]) for colour in _corners(channels)]
        black, *primaries = (image[:, image.shape[1] // 2, image.shape[2] // 2] for image in plain)
        colours = np.stack(primaries, axis=1) - black[:, None]
        trial = np.random.default_rng(0).integers(0, 2, (channels, height, width)).astype(float)
        expected = self._processed(trial)
        allowed = _TOLERANCE * np.abs(colours).sum(axis=1)[:, None, None]
        final_height, final_width = expected.shape[1:]
        stated = getattr(self._processor, "resample", None)
        resample = int(Image.Resampling.BILINEAR if stated is None else stated)

        candidates = []
        for new_height, new_width in dict.fromkeys(self._sizes(height, width, (final_height, final_width))):
            rows = _resizing(height, new_height, final_height, resample)
            columns = _resizing(width, new_width, final_width, resample).T
            for rows_first in (False, True):
                steps = _Steps(rows, columns, colours, black[:, None, None], rows_first)
                candidates.append((float(np.max(np.abs(steps.of(trial[None])[0] - expected) / allowed)), steps))
        error, steps = min(candidates, key=lambda candidate: candidate[0])
        if error > 1:
            raise InputError(
                f"Its {type(self._processor).__name__} does more than resize, crop and normalise, so it cannot be "
                "followed with gradients. Give --model NAME=file.py:factory, with a module that prepares the images."
            )
        return steps

    def _processed(self, image: Array) -> Array:
        """What the processor makes of a CHW image in [0, 1]."""
        levels = np.rint(image * 255).astype(np.uint8).transpose(1, 2, 0)
        picture = Image.fromarray(levels[..., 0] if len(image) == 1 else levels).convert(self._mode)
        return np.asarray(self._processor(images=[picture], return_tensors="pt")["pixel_values"][0].numpy(), float)

    def _sizes(self, height: int, width: int, final: tuple[int, int]) -> Iterator[tuple[int, int]]:
        """What processors resize to before they crop, each by its own reading of its settings."""
        yield final
        yield height, width
        size = dict(getattr(self._processor, "size", None) or {})
        for share in {1, _USUAL_CROP, getattr(self._processor, "crop_pct", None) or 1}:
            if size.get("height") and size.get("width"):
                yield int(size["height"] / share), int(size["width"] / share)
            if edge := size.get("shortest_edge") or size.get("height"):
                short = int(edge / share)
                long = int(short * max(height, width) / min(height, width))
                yield (short, long) if height <= width else (long, short)


def _corners(channels: int) -> Array:
    """Black, and each channel alone."""
    return np.eye(channels + 1, channels, -1)


def _resizing(length: int, new_length: int, kept: int, resample: int) -> Array:
    """The matrix that resizes one side and keeps its middle, padded with black where it is too short."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    matrix = np.asarray(identity.resize((length, new_length), resample), float)
    if new_length < kept:
        return np.pad(matrix, ((-((new_length - kept) // 2), (kept - new_length) // 2), (0, 0)))
    start = (new_length - kept) // 2
    return matrix[start : start + kept]
