"""How bright, how varied and how sharp a photo is. It is measured while the photo is at hand, before it is shrunk."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image

from wiggleroom._core.types import Array
from wiggleroom.formats.images.arrays import rgb_image

LEAST_PHOTO_SIDE = 64  # A smaller image is a thumbnail, which shows no blur.
_JUDGED_SIDE = 256  # the shorter one
_OVERSAMPLING = 3  # Of a larger photo, not every pixel need be looked at.
_BRIGHTEST = 0.99  # a quantile
_STRONGEST = 1 / 500  # of the pixels; a photo is sharp if some part of it is
_FINE, _COARSE = 2, 8  # pixels


class Quality(NamedTuple):
    """All NaN for a thumbnail."""

    brightness: float = np.nan  # of its brightest parts, from 0 to 1
    entropy: float = np.nan  # of its grey levels, in bits
    sharpness: float = np.nan  # about 1.3 for a photo in focus, and NaN for one with no edges


def quality_of(pixels: Array) -> Quality:
    """From what a decoder gives."""
    if min(pixels.shape[:2]) < LEAST_PHOTO_SIDE:
        return Quality()
    step = max(1, min(pixels.shape[:2]) // (_OVERSAMPLING * _JUDGED_SIDE))
    image = rgb_image(pixels[::step, ::step])
    if (shrink := _JUDGED_SIDE / min(image.size)) < 1:
        size = (round(image.width * shrink), round(image.height * shrink))
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=1.5)
    grey = image.convert("L")
    below = np.reshape(image.histogram(), (3, -1)).cumsum(axis=1) < _BRIGHTEST * image.width * image.height
    shares = np.array([count for count in grey.histogram() if count]) / (image.width * image.height)
    levels = np.asarray(grey, np.int16)
    return Quality(
        brightness=float(below.sum(axis=1).max() / 255),
        entropy=float(shares @ np.log2(1 / shares)),
        sharpness=float(np.fmin(_sharpness(levels), _sharpness(levels.T))),  # A shaken camera blurs one way only.
    )


def _sharpness(levels: Array) -> float:
    """Down the columns: the strongest bends at a fine scale over the strongest steps at a coarse one."""
    bends = levels[2 * _FINE :] - 2 * levels[_FINE:-_FINE] + levels[: -2 * _FINE]
    steps = _strongest(levels[_COARSE:] - levels[:-_COARSE])
    return _strongest(bends) / steps if steps else np.nan


def _strongest(changes: Array) -> float:
    count = int(_STRONGEST * changes.size)
    return float(np.partition(np.abs(changes).ravel("K"), -count)[-count:].mean())
