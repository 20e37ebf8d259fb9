"""From an array of samples to the stored values: layout, missing values, size, scale and normalisation."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator

import numpy as np

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array, Json
from wiggleroom.data.dataset import is_image_shape
from wiggleroom.data.images.decoding import resize_note, resized
from wiggleroom.data.options import Reading
from wiggleroom.data.raw import check_size

_DEPTH = {"uint8": 255.0, "uint16": 65535.0}


def _chunks(x: Array) -> Iterator[Array]:
    step = max(1, (1 << 20) // max(1, x[0].size))
    return (x[top : top + step] for top in range(0, len(x), step))


def arranged(x: Array, reading: Reading, transform: Json) -> Array:
    """Numbers of a supported type, in the shape asked for, with an image's channels last."""
    shape = reading.options.shape
    if x.dtype.kind not in "biuf":
        try:
            x = x.astype(np.float64, casting="unsafe" if x.dtype == object else "safe")
        except (TypeError, ValueError) as error:
            raise InputError(f"The samples must be real numbers of one shape, but their type is {x.dtype}.") from error
    if x[0].size == 0:
        raise InputError("The samples have no features.")
    if x.dtype.kind in "iu" and x.itemsize == 8 and max(int(x.max()), -int(x.min())) > 2**53:
        raise InputError(
            "Some integers exceed 2^53 and would be rounded. Subtract an offset, or leave out that column."
        )
    if shape is not None and math.prod(shape) != x[0].size:
        raise InputError(
            f"--shape {'x'.join(map(str, shape))} makes {math.prod(shape):,} values, but a sample has {x[0].size:,}."
        )
    x = x.reshape(len(x), *(shape or x.shape[1:] or (1,)))
    if x.ndim == 4 and x.shape[1] <= 4 and (x.shape[3] > 4 or (x.shape[1] in (1, 3) and x.shape[3] not in (1, 3))):
        reading.notes.append("The images have their channels first, and are stored with them last.")
        x = x.transpose(0, 2, 3, 1)
        transform["channels_first"] = True
    x = x[..., 0] if x.ndim == 4 and x.shape[3] == 1 else x
    kind = x.dtype.name if x.dtype.name in (*_DEPTH, "float32", "float64") else np.promote_types(x.dtype, np.float32)
    if x.dtype != kind:
        check_size(len(x), x.shape[1:], np.dtype(kind).itemsize)
    return x.astype(kind, copy=False)


def completed(x: Array, rows: Array, names: list[str], reading: Reading, transform: Json) -> tuple[Array, Array]:
    """Apply --missing. Returns the samples that stay, and a mask of those that do not."""
    policy = reading.options.missing
    nothing = np.zeros(len(x), bool)
    if x.dtype.kind != "f":
        return x, nothing
    holed = np.concatenate([~np.isfinite(chunk).reshape(len(chunk), -1).all(axis=1) for chunk in _chunks(x)])
    if policy == "median":
        flat = np.where(np.isfinite(x), x, np.nan).reshape(len(x), -1)
        with warnings.catch_warnings(action="ignore"):
            medians = np.array(reading.fitted.get("medians", np.nan)) if reading.fitted else np.nanmedian(flat, axis=0)
        if holed.any() and np.isnan(medians).any():
            empty = np.flatnonzero(np.isnan(flat).any(axis=0) & np.isnan(medians))
            raise InputError(f"Column {_named(empty, names)} has no values to take a median of. Use --ignore-columns.")
        transform["medians"] = medians.tolist() if reading.fitted is None else []
        if holed.any():
            reading.notes.append(
                f"Filled {counted(int(np.isnan(flat).sum()), 'missing value')} with the column's median."
            )
        return np.where(np.isnan(flat), medians.astype(x.dtype), flat).reshape(x.shape), nothing
    if holed.any() and policy == "refuse":
        columns = np.flatnonzero(~np.isfinite(x[np.flatnonzero(holed)[:100]]).reshape(-1, x[0].size).all(axis=0))
        raise InputError(
            f"Values are missing, NaN or infinite in {counted(int(holed.sum()), 'row')}: rows "
            f"{listing(rows[holed], 5)}, columns {_named(columns, names)}. Use --missing drop or --missing median."
        )
    return (x[~holed] if holed.any() else x), holed


def _named(columns: Array, names: list[str]) -> str:
    return listing(dict.fromkeys(repr(names[column]) if names else column for column in columns), 5)


def scaled(x: Array, scale: float | None, reading: Reading) -> tuple[Array, float]:
    """The samples resized and in their narrowest exact type, and what to divide them by."""
    options = reading.options
    image = is_image_shape(x.shape[1:])
    if options.size is not None and not image:
        raise InputError(f"--size needs images, but a sample has the shape {x.shape[1:]}. For flat rows add --shape.")
    scale = options.scale or scale or (_DEPTH.get(x.dtype.name, 1.0) if image else 1.0)
    if scale != 1:
        reading.notes.append(f"Values are divided by {scale:g}.")
    if image and x.dtype.kind == "f":
        if scale == 1 and _on_grid(x, 255) and x.max() <= 1:
            reading.notes.append("Every value is a multiple of 1/255, so the images are measured as exactly 8-bit.")
            x = np.concatenate([np.rint(chunk * 255).astype(np.uint8) for chunk in _chunks(x)])
            scale = 255.0
        elif _on_grid(x, 1) and x.max() <= 65535:
            x = x.astype(np.uint8 if x.max() <= 255 else np.uint16)
    if options.size is not None and x.shape[1:3] != options.size:
        check_size(len(x), (*options.size, *x.shape[3:]), x.itemsize)
        x = x if scale >= 255 or x.dtype.kind == "f" else x.astype(np.float32)  # Too few levels to round to.
        out = np.stack([resized(np.atleast_3d(sample), options.size, options.fit) for sample in x])
        x = out.reshape(len(x), *options.size, *x.shape[3:])
        reading.notes.append(resize_note(options.size, options.fit) + ".")
    return x, scale


def _on_grid(x: Array, levels: int) -> bool:
    """Whether every value is a multiple of 1 / levels from 0 up, to the rounding of that division."""
    for chunk in _chunks(x):
        nearest = (np.rint(chunk * levels) / levels).astype(x.dtype)
        if chunk.min() < 0 or (np.abs(chunk - nearest) > (np.spacing(nearest) if levels > 1 else 0)).any():
            return False
    return True


def normalised(values: Array, scale: float, rows: Array, reading: Reading, transform: Json) -> tuple[Array, float]:
    options = reading.options
    if not (options.standardize or options.unit_norm):
        return values, scale
    check_size(len(values), values.shape[1:], 16)
    values = values / np.float64(scale)
    if options.standardize:
        spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)
        fitted = reading.fitted or {"mean": values.mean(axis=0).tolist(), "std": spread.tolist()}
        transform |= {"mean": fitted["mean"], "std": fitted["std"]}
        values = (values - fitted["mean"]) / fitted["std"]
        reading.notes.append("Each column is standardized to the training set's mean 0 and deviation 1.")
    if options.unit_norm:
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        if not lengths.all():
            raise InputError(f"--unit-norm: rows {listing(rows[lengths[:, 0] == 0], 5)} are all zero. Use --exclude.")
        values /= lengths
        transform["unit_norm"] = True
        reading.notes.append("Each row is scaled to length 1.")
    return values, 1.0


def oddities(values: Array, shape: tuple[int, ...], scale: float, names: list[str]) -> list[str]:
    """Notes on data that is taken as it stands but may not be meant so."""
    some = values[:: max(1, values.size // 2_000_000)].astype(np.float64)
    features = values.shape[1]
    low = some.min() / scale
    high = some.max() / scale
    if is_image_shape(shape):
        if low >= 0 and high <= 1:
            return []
        advice = " If they are 8-bit levels, add --scale 255." if low >= 0 and high <= 255 else ""
        return [f"The images run from {low:g} to {high:g}, not within [0, 1], so they get no perceptual part.{advice}"]
    whole = bool((some == np.rint(some)).all()) and some.max() <= 255 and some.max() > 1
    for channels, suffix in ((1, ""), (3, "x3")):
        side = math.isqrt(features // channels)
        if side >= 8 and side * side * channels == features and low >= 0 and (whole or (high <= 1 and side >= 16)):
            advice = f"--shape {side}x{side}{suffix}" + (" --scale 255" if high > 1 else "")
            return [f"The rows look like flattened pixels. To read them as images, add {advice}."]
    with np.errstate(all="ignore"):
        variances = some.var(axis=0)
        share = variances.max() / variances.sum()
    if features > 1 and share > 0.9:
        column = _named(variances.argmax(keepdims=True), names)
        return [f"Column {column} has {share:.0%} of the variance and dominates the distances. Consider --standardize."]
    return []
