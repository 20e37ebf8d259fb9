"""What kernel ridge regression predicts for each sample from all the others.

Leaving one out has a closed form, which needs the diagonal of an inverse and so takes cubic time. A large set is
therefore cut into blocks of samples that lie near each other, and each block predicts its own.

SciPy's LAPACK does neither, and NumPy's has no triangular product or inverse.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wiggleroom._core.runner import Runner, stop_if_asked
from wiggleroom._core.types import Array, Arrays
from wiggleroom.geometry.classes import Classes

_DIRECT = 64
_STRIPS = 6  # So many skip most of the zeros.
_LEAST_STRIP = 80
_RIDGE = 0.3
_WORK = 6000**3  # samples × block size², which the blocks are cut to stay within
_BLOCK_SIZES = (512, 6000)
_BYTES_PER_ENTRY = 14
_STRIP = 128


def invert_root(matrix: Array) -> None:
    """Replace a positive definite matrix by the inverse of its lower Cholesky factor. Only its lower half is read."""
    if len(matrix) <= _DIRECT:
        matrix[:] = np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
        return
    stop_if_asked()
    half = len(matrix) // 2
    first = matrix[:half, :half]
    second = matrix[half:, half:]
    invert_root(first)
    coupling = times_upper(matrix[half:, :half], first.T)
    for start, stop in strips(len(second)):
        second[start:stop, :stop] -= coupling[start:stop] @ coupling[:stop].T
    invert_root(second)
    np.negative(times_upper(times_lower(coupling, first).T, second.T).T, out=matrix[half:, :half])
    matrix[:half, half:] = 0


def times_upper(rows: Array, upper: Array) -> Array:
    out = np.empty(rows.shape, rows.dtype)
    for start, stop in strips(len(upper)):
        np.matmul(rows[:, :stop], upper[:stop, start:stop], out=out[:, start:stop])
    return out


def times_lower(rows: Array, lower: Array) -> Array:
    out = np.empty(rows.shape, rows.dtype)
    for start, stop in strips(len(lower)):
        np.matmul(rows[:, start:], lower[start:, start:stop], out=out[:, start:stop])
    return out


def strips(size: int) -> list[tuple[int, int]]:
    width = max(_LEAST_STRIP, -(-size // _STRIPS))
    return [(start, min(start + width, size)) for start in range(0, size, width)]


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
    along = [points[members[top : top + 512]] @ direction for top in range(0, len(members), 512)]
    ordered = members[np.argsort(np.concatenate(along), kind="stable")]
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
        taught = np.searchsorted(classes, self.labels[teachers])
        scores = leave_one_out(self.points[teachers], taught, len(classes))[teacher_of]
        keys = -scores
        keys[np.arange(len(members)), own] = -np.inf
        best = np.sort(np.argpartition(keys, self.places - 1, axis=1)[:, : self.places], axis=1)
        best = np.take_along_axis(best, np.argsort(np.take_along_axis(keys, best, axis=1), kind="stable"), axis=1)
        return {"classes": classes[best].T, "scores": np.take_along_axis(scores, best, axis=1).T}


def leave_one_out(points: Array, labels: Array, classes: int) -> Array:
    """Each one-hot label as the others predict it, with the kernel exp(-distance) around the classes' shares."""
    root = _lower_kernel(points - points.mean(axis=0))
    np.fill_diagonal(root, 1 + _RIDGE)
    invert_root(root)
    samples = np.arange(len(labels))
    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, samples)), (classes, len(labels)))
    summed = np.empty(members.shape, np.float32)
    for top in range(0, len(root), _STRIP):
        summed[:, top : top + _STRIP] = members @ root[top : top + _STRIP].T
    summed -= np.outer(members.mean(axis=1).astype(np.float32), summed.sum(axis=0))
    scores = times_lower(summed, root)
    scores /= -np.einsum("ij,ij->j", root, root)
    scores[labels, samples] += 1
    return scores.T


def _lower_kernel(points: Array) -> Array:
    """Its lower half, made in strips that stay in the cache."""
    lengths = np.einsum("ij,ij->i", points, points)
    kernel = np.zeros((len(points), len(points)), np.float32)
    for top in range(0, len(points), _STRIP):
        stop = top + _STRIP
        strip = (-2 * points[top:stop]) @ points[:stop].T
        strip += lengths[:stop]
        strip += lengths[top:stop, None]
        np.sqrt(np.abs(strip, out=strip), out=strip)
        np.exp(np.negative(strip, out=strip), out=kernel[top:stop, :stop])
    return kernel
