"""The pixels of the samples, where they are images."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import stop_if_asked
from wiggleroom._core.types import Array

LEAST_SIDE = 8  # Smaller images are treated like any other vectors.
_CHUNK_VALUES = 1 << 16


class Images(NamedTuple):
    pixels: Array  # (samples, height, width), with or without channels
    embedded: bool  # whether the features are embeddings of them, and not the same pixels


def grey(images: Array) -> tuple[Array, Array]:
    """Each image's mean of the channels, less its own mean and in a unit that keeps it within ±2; and those units."""
    values = images.astype(np.float64)
    units = np.maximum(values.max(axis=tuple(range(1, values.ndim))), -values.min(axis=tuple(range(1, values.ndim))))
    if values.ndim == 4:
        values = values @ np.full(values.shape[3], 1 / values.shape[3])
    values /= np.where(units > 0, units, 1)[:, None, None]
    values -= values.mean(axis=(1, 2), keepdims=True)
    return values, units


def image_chunks(images: Array) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // images[0].size)
    for top in range(0, len(images), step):
        stop_if_asked()
        yield slice(top, top + step)
