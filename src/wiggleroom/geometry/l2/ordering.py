"""An order of a class's members in which neighbours are alike. It changes no result, and saves work three times.

A query's k nearest then lie in few cache lines of a Gram row, the next query reads many of the same rows, and the
rows of a byte tile share their zeros.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.products.points import Points

LEAST_MEMBERS = 512
_LANDMARKS = 48
_LEAF = 32
_POWER_STEPS = 2


def alike_together(points: Points, members: Array) -> Array:
    """Describes each member by its distances to a few landmarks, and halves them along their main axis in turn."""
    landmarks = members[np.linspace(0, len(members) - 1, _LANDMARKS).astype(int)]
    block = points.block(landmarks, members)[:_LANDMARKS, : len(members)]
    return np.concatenate(_halves(np.sqrt(block.T, dtype=np.float32, order="C"), members))


def _halves(places: Array, members: Array) -> list[Array]:
    if len(members) <= _LEAF:
        return [members]
    places = places - places.mean(axis=0)
    axis = places[np.einsum("ij,ij->i", places, places).argmax()]
    for _ in range(_POWER_STEPS):
        axis = (places @ (axis / (np.abs(axis).max() or 1))) @ places
    order = np.argsort(places @ axis, kind="stable")
    low = order[: len(order) // 2]
    high = order[len(order) // 2 :]
    return _halves(places[low], members[low]) + _halves(places[high], members[high])
