"""Whether two images show the same picture, judged on their detail at the size that both of them have.

One is laid over the other: the best crop of the signatures gives a start, and Lucas and Kanade's method refines it from
coarse to fine. Differences of tone and of sharpness are fitted away. What is then left is measured in small windows,
and the worst window counts, since two forms of one layout differ only where they were filled in.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from wiggleroom._core.types import Array
from wiggleroom.findings.copies.signatures import Crop, best_crops

_LONGEST_SIDE = 1024  # At this size the print on a page can still be read.
_COARSEST = 32
_STEPS = (8, 4, 2)  # of Lucas and Kanade's method: at the first size, the second, and each further one
_MOST_POINTS = 1 << 15  # that one step weighs
_SETTLED = 0.02  # pixels
_BLURS = (0.8, 1.5)  # in pixels; detail is what is left of these once the background is taken away
_BACKGROUND = 3.0
_WINDOW = 24
_QUIET = 0.5  # A window counts for less unless it has this share of the detail that is usual where there is any.
_LEAST_OVERLAP = 0.5
_FLAT = 1e-6
_LIMIT = 0.2  # The most mismatch of a copy. Heavy compression leaves about 0.1, and another number on a form over 0.5.
_HOPELESS = 0.5  # More detail will not mend such a mismatch.


class _Overlay(NamedTuple):
    inner: Array
    outer: Array
    placing: Array  # (2, 3): from the inner image to the outer, in shares of their sides


def same_picture(one: Array, other: Array, *, may_be_cropped: bool = True) -> bool:
    """Of two grey images, of any sizes and on any scales. If they `may_be_cropped`, they may be mirrored too."""
    if min(np.ptp(one), np.ptp(other)) == 0:
        return False
    one, other = (_standard(image) for image in (one, other))
    as_they_are = _Overlay(one, other, np.eye(2, 3))
    if not may_be_cropped:
        return _agree(as_they_are, refining=False)
    crops = best_crops(*(_resized(image, (_COARSEST, _COARSEST)) for image in (one, other)))
    return any(_agree(start, refining=True) for start in [*(_laid(one, other, crop) for crop in crops), as_they_are])


def _standard(image: Array) -> Array:
    image = image / abs(image).max()
    image = _resized(image, np.multiply(image.shape, min(1, _LONGEST_SIDE / max(image.shape))))
    return np.asarray((image - image.mean()) / max(image.std(), _FLAT))


def _laid(one: Array, other: Array, crop: Crop) -> _Overlay:
    inner, outer = (other, one) if crop.of_first else (one, other)
    return _Overlay(inner[:, ::-1] if crop.mirrored else inner, outer, np.c_[np.diag(crop.extent), crop.corner])


def _agree(start: _Overlay, *, refining: bool) -> bool:
    inner, outer, placing = start
    extent = np.diag(placing)
    shape = np.minimum(inner.shape, np.multiply(outer.shape, extent))
    halvings = max(0, round(np.log2(np.sqrt(shape.prod()) / _COARSEST)))
    for level in range(halvings + 1):
        size = shape / 2 ** (halvings - level)
        target, source = _resized(inner, size), _resized(outer, size / extent)
        if refining:
            placing = _refined(placing, target, source, _STEPS[min(level, len(_STEPS) - 1)])
        mismatch = _mismatch(target, source, placing)
        if mismatch > _HOPELESS:
            break
    return mismatch < _LIMIT


def _resized(image: Array, shape: Array | tuple[int, int]) -> Array:
    height, width = (max(2, round(side)) for side in shape)
    picture = Image.fromarray(np.ascontiguousarray(image, np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))


def _detail(image: Array, blurs: tuple[float, ...]) -> Array:
    background = ndimage.gaussian_filter(image, _BACKGROUND, truncate=2.5)
    return np.stack([ndimage.gaussian_filter(image, blur, truncate=2.5) - background for blur in blurs])


def _centres(shape: tuple[int, ...], step: int = 1) -> Array:
    """(3, height, width): each pixel's centre in shares of the sides, and a 1."""
    down, across = (((np.arange(side, dtype=np.float32) + 0.5) / side)[::step] for side in shape)
    return np.stack(np.broadcast_arrays(down[:, None], across, np.float32(1)))


def _places(placing: Array, centres: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Where these centres fall among the pixels of an image of this shape, and whether that is within it."""
    shares = np.tensordot(placing.astype(np.float32), centres, 1)
    return shares * np.array(shape, np.float32)[:, None, None] - 0.5, np.asarray((abs(shares - 0.5) <= 0.5).all(axis=0))


def _refined(placing: Array, target: Array, source: Array, steps: int) -> Array:
    step = int(np.ceil(np.sqrt(target.size / _MOST_POINTS)))
    centres = _centres(target.shape, step)
    wanted = _detail(target, _BLURS[:1])[0, ::step, ::step]
    detail = _detail(source, _BLURS[:1])[0]
    layers = [detail, *(slope * side for slope, side in zip(np.gradient(detail), source.shape, strict=True))]
    for _ in range(steps):
        places, within = _places(placing, centres, source.shape)
        values, down, across = (ndimage.map_coordinates(layer, places, order=1, mode="nearest") for layer in layers)
        effects = np.concatenate([[values], down * centres, across * centres])[:, within].astype(np.float64)
        gain, *moves = np.linalg.lstsq(effects @ effects.T, effects @ wanted[within], rcond=_FLAT)[0]
        if gain <= 0:
            break
        change = np.reshape(moves, (2, 3)) / gain
        placing = placing + change
        if abs(change).max() * max(source.shape) < _SETTLED:
            break
    return placing


def _mismatch(target: Array, source: Array, placing: Array) -> float:
    """0 for equal detail, and about 1 for unrelated."""
    places, within = _places(placing, _centres(target.shape), source.shape)
    if within.mean() < _LEAST_OVERLAP or abs(np.linalg.det(placing[:, :2])) < _LEAST_OVERLAP**3:
        return np.inf
    laid = ndimage.map_coordinates(source, places, order=2, mode="nearest")
    fits = (_fitted(one, other, within) for one, other in ((target, laid), (laid, target)))
    left, whole = min(fits, key=lambda fit: fit[0].sum() / max(fit[1].sum(), _FLAT))
    if whole.mean() < _FLAT:
        return np.inf
    left, whole = (_window_sums(energy) for energy in (left, whole))
    usual = np.square(whole).sum() / whole.sum()
    return float((left / np.maximum(whole, _QUIET * usual)).max())


def _fitted(given: Array, wanted: Array, within: Array) -> tuple[Array, Array]:
    """With the tones and the sharpness of `wanted`: the energy of the difference in detail, and that of the detail."""
    step = max(1, int(within.sum()) // _MOST_POINTS)
    toned = np.interp(given, np.sort(given[within][::step]), np.sort(wanted[within][::step])).astype(np.float32)
    goal = _detail(np.where(within, wanted, 0), _BLURS[:1])[0]
    means = _detail(np.where(within, toned, 0), _BLURS)
    inside = ndimage.minimum_filter(within, 3, mode="nearest")
    flat = means[:, inside].astype(np.float64)
    weights = np.linalg.lstsq(flat @ flat.T, flat @ goal[inside], rcond=_FLAT)[0]
    fit = np.tensordot(weights.astype(np.float32), means, 1)
    return np.square(goal - fit) * inside, np.maximum(np.square(goal), np.square(fit)) * inside


def _window_sums(energy: Array) -> Array:
    """In proportion. A picture not much larger than a window is one window."""
    if max(energy.shape) < 2 * _WINDOW:
        return np.asarray(energy.sum(keepdims=True))
    return np.asarray(ndimage.uniform_filter(energy, _WINDOW))
