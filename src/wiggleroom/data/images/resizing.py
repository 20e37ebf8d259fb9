"""Resizes pixels, in one way for image files and arrays."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageOps

from wiggleroom._core.types import Array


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
