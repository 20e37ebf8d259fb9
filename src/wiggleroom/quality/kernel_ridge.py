"""What kernel ridge regression predicts for each sample from all the others.

Leaving one out has a closed form, which needs the diagonal of an inverse and so takes cubic time. A large set is
therefore cut into blocks of samples that lie near each other, and each block predicts its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wiggleroom._core.runner import Runner, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.classes import Classes

_RIDGE = 0.3
_WORK = 6000**3  # samples × block size², which the blocks are cut to stay within
_BLOCK_SIZES = (512, 6000)
_BYTES_PER_ENTRY = 14
_DIRECT = 128


class Candidates(NamedTuple):
    """The classes that each sample may have, with its own label first, and their scores. Both are (places, samples)."""

    classes: Array
    scores: Array


class _Task(NamedTuple):
    number: int
    cost: float


def block_size(samples: int, memory: int) -> int:
    affordable = int(np.clip(math.isqrt(_WORK // samples), *_BLOCK_SIZES))
    return min(samples, affordable, math.isqrt(memory // _BYTES_PER_ENTRY))


def working_bytes(size: int) -> int:
    return _BYTES_PER_ENTRY * size**2


def likely_classes(points: Array, labels: Array, teacher_of: Array, places: int, runner: Runner) -> Candidates:
    """`points` are float32, centred and of unit size. There must be at least `places` classes.

    `teacher_of` names the sample that stands for each. Only those are learnt from, and the others share their scores.
    """
    teachers = np.unique(teacher_of)
    size = block_size(len(teachers), runner.memory)
    block_of = np.empty(len(points), np.int64)
    for number, block in enumerate(_blocks(points, teachers, math.ceil(len(teachers) / size))):
        block_of[block] = number
    blocks = Classes.of(block_of[teacher_of])
    found = Candidates(np.empty((places, len(points)), np.int64), np.empty((places, len(points))))

    def merge(task: _Task, result: Arrays) -> None:
        found.classes[:, blocks.of_class(task.number)] = result["classes"]
        found.scores[:, blocks.of_class(task.number)] = result["scores"]

    tasks = [_Task(number, samples) for number, samples in enumerate(blocks.sizes.tolist())]
    workers = runner.memory // working_bytes(size)
    runner.run(_Job(points, labels, teacher_of, blocks, places), tasks, merge, workers=workers)
    return found


def _blocks(points: Array, members: Array, count: int) -> list[Array]:
    """`count` blocks of equal size, from cutting again and again across the direction of most spread."""
    if count == 1:
        return [members]
    some = points[members[:: max(1, len(members) // 1000)]]
    some = some - some.mean(axis=0)
    direction = some[np.square(some).sum(axis=1).argmax()]
    for _ in range(8):
        direction = some.T @ (some @ direction)
        direction /= np.linalg.norm(direction) or 1
    ordered = members[np.argsort(points[members] @ direction, kind="stable")]
    first = count // 2
    cut = len(members) * first // count
    return _blocks(points, ordered[:cut], first) + _blocks(points, ordered[cut:], count - first)


@dataclass(frozen=True, eq=False)
class _Job:
    points: Array
    labels: Array
    teacher_of: Array
    blocks: Classes
    places: int

    def __call__(self, task: _Task) -> Arrays:
        members = self.blocks.of_class(task.number)
        teachers, teacher_of = np.unique(self.teacher_of[members], return_inverse=True)
        labels = self.labels[members]
        classes = np.union1d(labels, np.arange(self.places))  # A block may have too few of its own.
        own = np.searchsorted(classes, labels)
        targets = np.equal.outer(self.labels[teachers], classes).astype(np.float32)
        scores = leave_one_out(self.points[teachers], targets)[teacher_of]
        preference = scores.copy()
        preference[np.arange(len(members)), own] = np.inf
        best = np.argsort(-preference, axis=1, kind="stable")[:, : self.places]
        return {"classes": classes[best].T, "scores": np.take_along_axis(scores, best, axis=1).T}


def leave_one_out(points: Array, targets: Array) -> Array:
    """Each sample's targets as the others predict them, with the kernel exp(-distance) around the targets' mean."""
    points = points - points.mean(axis=0)
    kernel = points @ points.T
    lengths = kernel.diagonal().copy()
    kernel *= -2
    kernel += lengths
    kernel += lengths[:, None]
    np.sqrt(np.maximum(kernel, 0, out=kernel), out=kernel)
    np.exp(np.negative(kernel, out=kernel), out=kernel)
    np.fill_diagonal(kernel, 1 + _RIDGE)
    _invert_root(kernel)
    weights = kernel.T @ (kernel @ (targets - targets.mean(axis=0)))
    return np.asarray(targets - weights / np.einsum("ij,ij->j", kernel, kernel)[:, None])


def _invert_root(matrix: Array) -> None:
    """Replace a positive definite matrix by the inverse of its lower Cholesky factor.

    Done by halves, it is all matrix products, which let other threads run and Ctrl-C through. SciPy's LAPACK does
    neither, and NumPy's has no triangular inverse.
    """
    if len(matrix) <= _DIRECT:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    stop_if_asked()
    half = len(matrix) // 2
    first = matrix[:half, :half]
    second = matrix[half:, half:]
    _invert_root(first)
    coupling = matrix[half:, :half] @ first.T
    second -= coupling @ coupling.T
    _invert_root(second)
    matrix[half:, :half] = -(second @ (coupling @ first))
    matrix[:half, half:] = 0
