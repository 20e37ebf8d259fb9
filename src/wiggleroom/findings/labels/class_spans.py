"""How well a mix of a class's samples can stand in for a sample, with that sample left out.

With V the class's samples as rows, this is the least |x - Vᵀw|² + λ|w|²: a hull whose weights may be negative, and
are kept small by the softness λ. Unlike a hull it has a closed form, also with one sample left out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.findings.labels.kernel_ridge import invert_root, times_upper
from wiggleroom.geometry.classes import Classes

_SOFTNESS = 0.4
_SAMPLES_PER_SOFTNESS = 600  # A larger class gets more, so that it is no better fitted for its size alone.
_ANCHOR = 3.0  # the square of a constant feature, which holds the weights' sum near 1
_CHUNK = 384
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
        rows = np.full((len(samples), self.points.shape[1] + 1), np.sqrt(_ANCHOR), np.float32)
        rows[:, :-1] = self.points[samples]
        return rows

    def _to_class(self, number: int) -> Array:
        members = self.classes.of_class(number)
        members = members[self.teacher_of[members] == members]
        queries = self.teacher_of[self.wanted.of_class(number) % len(self.points)]
        softness = _SOFTNESS * max(1, len(members) / _SAMPLES_PER_SOFTNESS)
        measure = (self._by_samples if len(members) <= self.points.shape[1] else self._by_features)(members, softness)
        distances = np.empty(len(queries))
        for top in range(0, len(queries), _CHUNK):
            stop_if_asked()
            distances[top : top + _CHUNK] = measure(self._anchored(queries[top : top + _CHUNK]))
        own = self.classes.labels[queries] == number
        distances[own] /= np.maximum(1 - distances[own] / softness, 1e-6)  # Sherman and Morrison's formula.
        return np.asarray(np.maximum(distances, 0))

    def _by_samples(self, members: Array, softness: float) -> Callable[[Array], Array]:
        """The distance is |x|² - xᵀVᵀ(VVᵀ + λ)⁻¹Vx."""
        spanning = self._anchored(members).astype(np.float64)
        root = spanning @ spanning.T + softness * np.eye(len(members))
        invert_root(root)
        explaining = (root @ spanning).astype(np.float32)
        return lambda rows: _squared_lengths(rows) - _squared_lengths(rows @ explaining.T)

    def _by_features(self, members: Array, softness: float) -> Callable[[Array], Array]:
        """It is also λxᵀ(VᵀV + λ)⁻¹x."""
        root = softness * np.eye(self.points.shape[1] + 1)
        for top in range(0, len(members), _CHUNK):
            some = self._anchored(members[top : top + _CHUNK]).astype(np.float64)
            root += some.T @ some
        invert_root(root)
        upper = np.ascontiguousarray(np.sqrt(softness) * root.T, np.float32)
        return lambda rows: _squared_lengths(times_upper(rows, upper))


def _squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows), np.float64)
