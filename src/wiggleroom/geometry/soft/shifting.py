"""Copies of images that are moved by a few pixels, so that a class's hull holds small shifts too."""

import numpy as np

from wiggleroom._core.types import Array


def with_shifted_copies(images: Array, shifts: int) -> Array:
    """The images, and then all of them again for each move along an axis. An edge is carried on into the gap."""
    copies = [images]
    for axis in (1, 2):
        places = np.arange(images.shape[axis])
        for move in (*range(-shifts, 0), *range(1, shifts + 1)):
            copies.append(images.take(places + move, axis, mode="clip"))
    return np.concatenate(copies)
