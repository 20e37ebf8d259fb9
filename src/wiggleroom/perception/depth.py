"""How many of an observer's steps are sure to fit within an L2 radius."""

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.perception.observer import Observer

_MOST_STEPS = 1 << 16


def steps_within(observer: Observer, image: Array, radius: float) -> int:
    """The largest n for which the farthest corner of the n-step box around the image is nearer than the radius."""
    levels, counts = np.unique(image, return_counts=True)

    def fits(steps: int) -> bool:
        low, high = observer.bounds(levels, steps)
        corner = np.sqrt(counts @ np.maximum(levels - low, high - levels) ** 2)
        return bool(corner * (1 + 1e-6) < radius)

    fitting = 0
    too_many = 1
    while too_many <= _MOST_STEPS and fits(too_many):
        fitting = too_many
        too_many *= 2
    while too_many - fitting > 1:
        middle = (fitting + too_many) // 2
        fitting, too_many = (middle, too_many) if fits(middle) else (fitting, middle)
    return fitting
