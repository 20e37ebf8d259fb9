"""Arrays of pixels as Pillow's images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

import numpy as np
from PIL import Image

from wiggleroom._core.types import Array
from wiggleroom.data.features.shared import WHITE


def image_of(pixels: Array, white: float) -> Image.Image:
    """An 8-bit image from (height, width), or from that with up to four channels."""
    if pixels.dtype != np.uint8 or white != 255:
        pixels = np.rint(255 * np.nan_to_num(pixels / np.float32(white)).clip(0, 1)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def rgb_image(pixels: Array) -> Image.Image:
    """From what a decoder gives. Floats beyond [0, 1] have no white of their own, and are stretched to that range."""
    if pixels.dtype.kind != "f":
        return image_of(pixels, WHITE[pixels.dtype.name]).convert("RGB")
    finite = np.nan_to_num(pixels, posinf=0, neginf=0)
    shifted = finite - min(finite.min(), 0)
    return image_of(shifted, max(shifted.max(), 1)).convert("RGB")


class ArrayImages(Sequence[Image.Image]):
    """Makes each image when it is asked for."""

    def __init__(self, pixels: Array, white: float) -> None:
        self._pixels = pixels
        self._white = white

    def __len__(self) -> int:
        return len(self._pixels)

    def values(self, row: int) -> Array:
        """In [0, 1], and not rounded to 8 bits."""
        return np.asarray(np.divide(self._pixels[row], self._white, dtype=np.float32))

    @overload
    def __getitem__(self, row: int) -> Image.Image: ...

    @overload
    def __getitem__(self, row: slice) -> ArrayImages: ...

    def __getitem__(self, row: int | slice) -> Image.Image | ArrayImages:
        if isinstance(row, slice):
            return ArrayImages(self._pixels[row], self._white)
        return image_of(self._pixels[row], self._white)
