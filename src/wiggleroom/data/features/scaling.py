"""--scale and --size, and the narrowest type that holds an image exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.features.shared import WHITE, chunks
from wiggleroom.data.images.resizing import resize_note, resized
from wiggleroom.data.labelled import LabelledData, is_image_shape
from wiggleroom.data.raw import check_size
from wiggleroom.data.reading import Reading
from wiggleroom.data.stored_options import options_from

_DIVIDED = "Values are divided by "


class Scaled(NamedTuple):
    x: Array
    scale: float  # what to divide `x` by


def scaled(x: Array, format_scale: float | None, reading: Reading) -> Scaled:
    """The scale is the user's, else the format's, else that of the pixels' type."""
    size = reading.options.image_size
    is_image = is_image_shape(x.shape[1:])
    if size is not None and not is_image:
        raise InputError(f"--size needs images, but a sample has the shape {x.shape[1:]}. For flat rows add --shape.")
    type_scale = WHITE.get(x.dtype.name, 1.0) if is_image else 1.0
    scale = reading.options.divisor or format_scale or type_scale
    if scale != 1:
        reading.notes.append(f"{_DIVIDED}{scale:g}.")
    if is_image and x.dtype.kind == "f":
        x, scale = _narrowed(x, scale, reading)
    if size is not None and x.shape[1:3] != size:
        x = _all_resized(x, scale, size, reading)
    return Scaled(x, scale)


def divisor_of(data: LabelledData) -> float:
    """What the values as they came were divided by. Once they are narrowed or standardized, only the note says."""
    stated = options_from(data.transform.options).divisor
    noted = (float(note.removeprefix(_DIVIDED).rstrip(".")) for note in data.notes if note.startswith(_DIVIDED))
    return stated or next(noted, 1.0)


def _narrowed(x: Array, scale: float, reading: Reading) -> Scaled:
    """Float images as integers, where that loses nothing."""
    if scale == 1 and _on_grid(x, 255) and x.max() <= 1:
        reading.notes.append("Every value is a multiple of 1/255, so the images are measured as exactly 8-bit.")
        levels = [np.rint(chunk * 255).astype(np.uint8) for chunk in chunks(x)]
        return Scaled(np.concatenate(levels), 255.0)
    if _on_grid(x, 1) and x.max() <= 65535:
        x = x.astype(np.uint8 if x.max() <= 255 else np.uint16)
    return Scaled(x, scale)


def _on_grid(x: Array, levels: int) -> bool:
    """Whether every value is a multiple of 1 / levels from 0 up, to the rounding of that division."""
    for chunk in chunks(x):
        nearest = (np.rint(chunk * levels) / levels).astype(x.dtype)
        tolerance = np.spacing(nearest) if levels > 1 else 0
        if chunk.min() < 0 or (np.abs(chunk - nearest) > tolerance).any():
            return False
    return True


def _all_resized(x: Array, scale: float, size: tuple[int, int], reading: Reading) -> Array:
    fit = reading.options.fit
    shape = (*size, *x.shape[3:])
    check_size(len(x), shape, x.itemsize)
    if scale < 255 and x.dtype.kind != "f":  # Too few levels to round to.
        x = x.astype(np.float32)
    out = np.stack([resized(np.atleast_3d(image), size, fit) for image in x])
    reading.notes.append(resize_note(size, fit) + ".")
    return out.reshape(len(x), *shape)
