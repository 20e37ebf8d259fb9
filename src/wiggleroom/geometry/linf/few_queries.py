"""The L∞ distances of a few points to the nearest sample with their label, and with any other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import kernel, reduction
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.products.points import read_only

_CHUNK = 32
_VALUES_PER_TASK = 2e9


class _Task(NamedTuple):
    start: int
    stop: int
    cost: float


@dataclass(frozen=True, eq=False)
class _Job:
    values: Array
    labels: Array
    groups: Array
    points: Array
    point_labels: Array
    left_out: Array

    def __call__(self, task: _Task) -> Arrays:
        some = slice(task.start, task.stop)
        nearest = np.full((task.stop - task.start, 2), np.inf)
        _scan(
            self.values,
            self.labels,
            self.groups,
            self.points[some],
            self.point_labels[some],
            self.left_out[some],
            nearest,
        )
        return {"nearest": nearest}


def own_and_other(
    values: Array, labels: Array, groups: Array, points: Array, point_labels: Array, left_out: Array, runner: Runner
) -> Array:
    """Two columns. Each point's own class is without its group `left_out`, which may be -1."""
    whole = [np.array(numbers, np.int64) for numbers in (labels, groups, point_labels, left_out)]
    job = _Job(read_only(values), whole[0], whole[1], np.array(points, np.float64), whole[2], whole[3])
    nearest = np.empty((len(points), 2))
    step = max(1, int(_VALUES_PER_TASK / values.size))
    tasks = [_Task(start, min(start + step, len(points)), step) for start in range(0, len(points), step)]
    runner.run(job, tasks, lambda task, found: np.copyto(nearest[task.start : task.stop], found["nearest"]))
    return nearest


@reduction
def _reaches(sample: Array, point: Array, limit: float) -> bool:
    count = 0
    for f in range(len(sample)):
        count += abs(sample[f] - point[f]) >= limit
    return count > 0


@kernel
def _scan(
    values: Array, labels: Array, groups: Array, points: Array, point_labels: Array, left_out: Array, nearest: Array
) -> None:
    for j in range(len(values)):
        sample = values[j]
        for i in range(len(points)):
            side = int(labels[j] != point_labels[i])
            if side == 0 and groups[j] == left_out[i]:
                continue
            point = points[i]
            first = 0
            while first < len(sample) and not _reaches(sample[first : first + _CHUNK], point[first:], nearest[i, side]):
                first += _CHUNK
            if first >= len(sample):
                distance = 0.0
                for f in range(len(sample)):
                    distance = max(distance, abs(sample[f] - point[f]))
                nearest[i, side] = distance
