"""The type and the shape of the samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.raw import check_size
from wiggleroom.data.reading import Reading

_STORED_TYPES = ("uint8", "uint16", "float32", "float64")


class Arranged(NamedTuple):
    x: Array
    channels_first: bool  # whether the input had them so


def arranged(x: Array, reading: Reading) -> Arranged:
    """Numbers of a supported type, in the shape asked for, with an image's channels last."""
    x = _shaped(_real_numbers(x), reading.options.sample_shape)
    channels_first = _has_channels_first(x.shape[1:])
    if channels_first:
        reading.notes.append("The images have their channels first, and are stored with them last.")
        x = x.transpose(0, 2, 3, 1)
    if x.ndim == 4 and x.shape[3] == 1:
        x = x[..., 0]
    return Arranged(_in_stored_type(x), channels_first)


def _real_numbers(x: Array) -> Array:
    if x.dtype.kind not in "biuf":
        try:
            x = x.astype(np.float64, casting="unsafe" if x.dtype == object else "safe")
        except (TypeError, ValueError) as error:
            advice = " For text, add --embed auto." if isinstance(x.flat[0], str) else ""
            raise InputError(
                f"The samples must be real numbers of one shape, but their type is {x.dtype}.{advice}"
            ) from error
    if x[0].size == 0:
        raise InputError("The samples have no features.")
    if x.dtype.kind in "iu" and x.itemsize == 8 and max(int(x.max()), -int(x.min())) > 2**53:
        raise InputError(
            "Some integers exceed 2^53 and would be rounded. Subtract an offset, or leave out that column."
        )
    return x


def _shaped(x: Array, shape: tuple[int, ...] | None) -> Array:
    if shape is None:
        shape = x.shape[1:] or (1,)
    elif math.prod(shape) != x[0].size:
        raise InputError(
            f"--shape {'x'.join(map(str, shape))} makes {math.prod(shape):,} values, but a sample has {x[0].size:,}."
        )
    return x.reshape(len(x), *shape)


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    if len(shape) != 3 or shape[0] > 4:
        return False
    first, _, last = shape
    return last > 4 or (first in (1, 3) and last not in (1, 3))


def _in_stored_type(x: Array) -> Array:
    # Going by the name also gives this machine's byte order.
    dtype = np.dtype(x.dtype.name) if x.dtype.name in _STORED_TYPES else np.promote_types(x.dtype, np.float32)
    if x.dtype != dtype:
        check_size(len(x), x.shape[1:], dtype.itemsize)
    return x.astype(dtype, copy=False)
