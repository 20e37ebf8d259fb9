"""How well a mix of a class's samples can stand in for a sample, with that sample left out.

With V the class's samples as rows, this is the least |x - Vᵀw|² + λ|w|²: a hull whose weights may be negative, and
are kept small by the softness λ. Unlike a hull it has a closed form, also with one sample left out.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.classes import Classes

_SOFTNESS = 0.4
_SAMPLES_PER_SOFTNESS = 600  # A larger class gets more, so that it is no better fitted for its size alone.
_ANCHOR = 3.0  # the square of a constant feature, which holds the weights' sum near 1
_CHUNK = 2048
_SAMPLES_PER_TASK = 2000


class _Task(NamedTuple):
    first: int  # class
    last: int
    cost: float


def span_distances(points: Array, labels: Array, teacher_of: Array, candidates: Array, runner: Runner) -> Array:
    """For each entry of `candidates`, which is (places, samples), that sample's squared distance to that class.

    `teacher_of` names the sample that stands for each. Only those span a class, and the others share their distances.
    """
    job = _Job(points, Classes.of(labels), teacher_of, Classes.of(candidates.ravel()))
    distances = np.empty(candidates.size)

    def merge(task: _Task, found: Arrays) -> None:
        distances[job.wanted.members[job.wanted.starts[task.first] : job.wanted.starts[task.last]]] = found["distances"]

    firsts = np.flatnonzero(np.diff(job.classes.starts[:-1] // _SAMPLES_PER_TASK, prepend=-1)).tolist()
    spans = zip(firsts, [*firsts[1:], job.classes.count], strict=True)
    runner.run(job, [_Task(first, last, float(job.wanted.sizes[first:last].sum())) for first, last in spans], merge)
    return distances.reshape(candidates.shape)


@dataclass(frozen=True, eq=False)
class _Job:
    points: Array
    classes: Classes
    teacher_of: Array
    wanted: Classes  # the entries of the candidates, by class

    def __call__(self, task: _Task) -> Arrays:
        return {"distances": np.concatenate([self._to_class(number) for number in range(task.first, task.last)])}

    def _anchored(self, samples: Array) -> Array:
        return np.pad(self.points[samples], ((0, 0), (0, 1)), constant_values=np.sqrt(_ANCHOR))

    def _to_class(self, number: int) -> Array:
        members = self.classes.of_class(number)
        members = members[self.teacher_of[members] == members]
        queries = self.teacher_of[self.wanted.of_class(number) % len(self.points)]
        softness = _SOFTNESS * max(1, len(members) / _SAMPLES_PER_SOFTNESS)
        explaining = self._explaining(members, softness)
        distances = np.empty(len(queries))
        for top in range(0, len(queries), _CHUNK):
            stop_if_asked()
            some = self._anchored(queries[top : top + _CHUNK])
            distances[top : top + _CHUNK] = _squared_lengths(some) - _squared_lengths(some @ explaining)
        own = self.classes.labels[queries] == number
        distances[own] /= np.maximum(1 - distances[own] / softness, 1e-6)  # Sherman and Morrison's formula.
        return np.asarray(np.maximum(distances, 0))

    def _explaining(self, members: Array, softness: float) -> Array:
        """E, such that the least |x - Vᵀw|² + λ|w|² is |x|² - |Eᵀx|². It comes from the smaller of VVᵀ and VᵀV."""
        if len(members) <= self.points.shape[1]:
            spanning = self._anchored(members).astype(np.float64)
            root = np.linalg.cholesky(spanning @ spanning.T + softness * np.eye(len(members)))
            return np.asarray(np.linalg.solve(root, spanning).T, np.float32)
        scatter = np.zeros((self.points.shape[1] + 1,) * 2)
        for top in range(0, len(members), _CHUNK):
            some = self._anchored(members[top : top + _CHUNK]).astype(np.float64)
            scatter += some.T @ some
        spread, directions = np.linalg.eigh(scatter)
        spread = np.maximum(spread, 0)
        return np.asarray(directions * np.sqrt(spread / (spread + softness)), np.float32)


def _squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows), np.float64)
