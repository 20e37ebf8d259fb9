"""Arrays of pixels as Pillow's images, and resized in one way for every source."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

import numpy as np
from PIL import Image, ImageOps

from wiggleroom._core.types import Array

WHITE = {"uint8": 255.0, "uint16": 65535.0}  # the brightest level of each type of pixel


def _image_of(pixels: Array, white: float) -> Image.Image:
    """An 8-bit image from (height, width), or from that with up to four channels."""
    if pixels.dtype != np.uint8 or white != 255:
        pixels = np.rint(255 * np.nan_to_num(pixels / np.float32(white)).clip(0, 1)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def rgb_image(pixels: Array) -> Image.Image:
    """From what a decoder gives. Floats beyond [0, 1] have no white of their own, and are stretched to that range."""
    if pixels.dtype.kind != "f":
        return _image_of(pixels, WHITE[pixels.dtype.name]).convert("RGB")
    finite = np.nan_to_num(pixels, posinf=0, neginf=0)
    shifted = finite - min(finite.min(), 0)
    return _image_of(shifted, max(shifted.max(), 1)).convert("RGB")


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
        return _image_of(self._pixels[row], self._white)


def resize_note(size: tuple[int, ...], fit: str) -> str:
    return f"Resized to {size[0]}x{size[1]}, bicubic with antialiasing, fit '{fit}'"


def resized(pixels: Array, size: tuple[int, ...], fit: str) -> Array:
    """Resize (height, width, channels), channel by channel, so that every source gives the same pixels."""
    planes = [_resized_plane(plane, size, fit) for plane in pixels.transpose(2, 0, 1)]
    out = np.stack(planes, axis=2)
    if pixels.dtype == np.uint8:
        return out
    # Bicubic overshoot must not carry an image out of its range.
    if pixels.dtype == np.uint16:
        return np.asarray(np.rint(out).clip(0, 65535).astype(np.uint16))
    return np.asarray(out.clip(min(pixels.min(), 0), pixels.max()).astype(pixels.dtype))


def _resized_plane(plane: Array, size: tuple[int, ...], fit: str) -> Array:
    image = Image.fromarray(plane if plane.dtype == np.uint8 else plane.astype(np.float32))
    target = (size[1], size[0])
    bicubic = Image.Resampling.BICUBIC
    if fit == "stretch":
        return np.asarray(image.resize(target, bicubic))
    if fit == "crop":
        return np.asarray(ImageOps.fit(image, target, bicubic))
    return np.asarray(ImageOps.pad(image, target, bicubic))
