"""Steps between many images, through the Chebyshev search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError
from wiggleroom._core.memory import data_sized
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes, Margins, Nearest
from wiggleroom.geometry.linf import chebyshev
from wiggleroom.geometry.products.points import row_chunks
from wiggleroom.perception.laws import steps_of
from wiggleroom.perception.observer import Observer, as_pixels


def stored(images: ArrayLike) -> tuple[Array, float]:
    """Images as flat rows, in bytes where they are 8-bit, and what to divide them by."""
    x = np.asarray(images)
    if x.ndim == 0 or not x.size:
        raise InputError("Give an array with one image along its first axis.")
    x = x.reshape(len(x), -1)
    if x.dtype == np.uint8:
        return x, 255.0
    pixels = as_pixels(x)
    levels = np.rint(pixels * 255)
    if np.array_equal(levels / 255, pixels):
        return levels.astype(np.uint8), 255.0
    return pixels, 1.0


class Seen(NamedTuple):
    """Images as the Chebyshev search takes them under an observer: bytes with a table of gaps, or φ itself."""

    values: Array
    gaps: Array | None


class Steps(NamedTuple):
    number: Array
    nearest: Nearest  # its distances are in φ, and order the samples that are equally many steps away
    margins: Margins


def seen(values: Array, scale: float, observer: Observer, memory: int) -> Seen:
    if values.dtype == np.uint8:
        levels = np.minimum(np.arange(256), values.max()) / scale
        return Seen(values, observer._gaps(levels[:, None], levels))
    if observer.lattice:
        raise InputError(f"The observer {observer.name} is on the 8-bit lattice, and needs 8-bit images.")
    phi = data_sized(values.shape, np.float64, memory)
    for chunk in row_chunks(values):
        phi[chunk] = observer._phi(values[chunk] / np.float64(scale))
    return Seen(phi, None)


def _counted(gap: Array, rows: Array, others: Array, values: Array, scale: float, observer: Observer) -> Array:
    """Steps from gaps. Those from φ's floats are counted again, exactly, where they are near a whole number."""
    steps = steps_of(gap)
    if values.dtype != np.uint8:
        with np.errstate(invalid="ignore"):
            doubtful = np.abs(gap - np.rint(gap)) < 1e-8
        for at in zip(*np.nonzero(doubtful & (rows != others)), strict=True):
            x = values[rows[at]] / np.float64(scale)
            y = values[others[at]] / np.float64(scale)
            steps[at] = observer.steps(x, y)
    return steps


def nearest_steps(
    values: Array,
    scale: float,
    classes: Classes,
    observer: Observer,
    runner: Runner,
    *,
    seeds: Array | None = None,
    own: bool = False,
) -> Steps:
    """Like `chebyshev.search`, in steps."""
    view = seen(values, scale, observer, runner.memory)
    nearest, margins = chebyshev.search(view.values, classes, runner, gaps=view.gaps, seeds=seeds, own=own)
    steps = _counted(nearest.distance, np.arange(len(values)), nearest.neighbor, values, scale, observer)
    between = _counted(margins.distance, margins.sample, margins.neighbor, values, scale, observer)
    return Steps(steps, nearest, margins._replace(distance=between))


def pairwise_steps(values: Array, scale: float, observer: Observer, runner: Runner) -> Array:
    view = seen(values, scale, observer, runner.memory)
    gap = chebyshev.pairwise(view.values, view.gaps, runner)
    rows = np.broadcast_to(np.arange(len(gap))[:, None], gap.shape)
    return _counted(gap, rows, rows.T, values, scale, observer)
