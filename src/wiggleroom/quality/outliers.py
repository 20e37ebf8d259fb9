"""How unlike the real samples each one is.

Each kind of evidence is a ratio to its own limit, so above 1 is an outlier. What is usual in a sample's own class never
counts against it, which keeps a small class, or a class of blank images, from being flagged.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.geometry.neighbors.lists import NeighborLists, nearest_lists
from wiggleroom.geometry.products.points import row_chunks
from wiggleroom.quality.images import Images, grey, image_chunks

_MOST_LANDMARKS = 1000
_SAMPLES_PER_LANDMARK = 4
_LANDMARK_RANK = 16

# Far: the logarithm of the distance lies so many interquartile ranges above the usual,
_RANGES = 2.2
_RANGES_PER_RANGE = 4  # and more where those are wide, since few dimensions give long tails.
_MARGIN = 0.2  # It also exceeds the usual by this part of the distance between two random samples,
_DISCRETE_MARGIN = 1.0  # or by this where distances take few values,
_FEW_SAMPLES = 8  # and by this over the number of samples.
_TIED_SHARE = 0.05

_FLAT = 0.1  # of the usual contrast
_ROUGH = 0.7  # White noise has a roughness of 1.
_ROUGHER = 1.7  # times the usual
_LEAST_FEATURES = 32  # for a vector to be called constant
_EVEN_SPREADS = 1.2  # the upper quartile over the lower


def outlier_scores(values: Array, labels: Array, lists: NeighborLists, images: Images | None, runner: Runner) -> Array:
    """From 0 to 1, and above 0.5 for an outlier."""
    evidence = [np.zeros(len(values))]
    extent = _extent(values)
    for reach in _reaches(values, lists, runner) if extent else []:
        evidence.append(_far(reach, labels, labels[lists.index[:, 0]], extent))
    if images is None:
        evidence.append(_flat_vectors(values, labels))
    else:
        contrast, roughness = _textures(images.pixels)
        evidence.append(_flat(contrast, labels))
        evidence.append(roughness / np.maximum(_ROUGH, _ROUGHER * _usual(roughness, labels, np.maximum)[labels]))
    return np.asarray(1 - 1 / (1 + np.max(evidence, axis=0)))


def _reaches(values: Array, lists: NeighborLists, runner: Runner) -> list[Array]:
    """The distance to the middle of each list, and to a random landmark that lies beyond any small batch of junk."""
    filled = int((lists.index >= 0).all(axis=0).sum())
    reaches = [lists.distance[:, (filled - 1) // 2]] if filled else []
    count = min(_MOST_LANDMARKS, len(values) // _SAMPLES_PER_LANDMARK)
    if filled and count > _LANDMARK_RANK:
        landmarks = np.random.default_rng(0).choice(len(values), count, replace=False)
        step = runner.step("landmarks", "Outliers")
        wide = nearest_lists(values, landmarks, np.arange(len(values)), _LANDMARK_RANK, step)
        reaches.append(wide.distance[:, -1])
    return reaches


def _extent(values: Array) -> float:
    """The median distance between two samples that differ."""
    chosen = np.random.default_rng(0).permutation(len(values))[:256]
    differences = values[chosen].astype(np.float64) - values[np.roll(chosen, 1)]
    differences = differences[differences.any(axis=1)]
    if not len(differences):
        return float(values.max()) - float(values.min())
    units = np.abs(differences).max(axis=1)
    return float(np.median(units * np.linalg.norm(differences / units[:, None], axis=1)))


def _usual(measure: Array, labels: Array, lenient: np.ufunc) -> Array:
    """For each class, its median or that of all samples, whichever is more lenient."""
    medians = pd.Series(measure).groupby(labels).median().reindex(range(labels.max() + 1), fill_value=0)
    return np.asarray(lenient(medians.to_numpy(), np.median(measure)))


def _far(reach: Array, labels: Array, nearest_labels: Array, extent: float) -> Array:
    by_class = _usual(reach, labels, np.maximum)
    usual = np.maximum(by_class[labels], by_class[nearest_labels])
    known = (reach > 0) & (usual > 0)
    low, high = np.quantile(np.log(reach[known]) - np.log(usual[known]), [0.25, 0.75]) if known.any() else (0, 0)
    spread = min(high - low, 1)
    tied = np.isclose(reach, np.quantile(reach, 0.5, method="lower"), rtol=1e-6, atol=0).mean()
    margin = _DISCRETE_MARGIN if tied > _TIED_SHARE + 2 / len(reach) else _MARGIN
    by_spread = usual * np.exp(spread * (_RANGES + _RANGES_PER_RANGE * spread))
    by_margin = usual + (margin + _FEW_SAMPLES / len(reach)) * extent
    return np.asarray(reach / np.maximum(by_spread, by_margin))


def _flat(contrast: Array, labels: Array) -> Array:
    limit = _FLAT * _usual(contrast, labels, np.minimum)[labels]
    return np.asarray(np.divide(limit, contrast, out=np.where(limit > 0, np.inf, 0), where=contrast > 1e-9 * limit))


def _flat_vectors(values: Array, labels: Array) -> Array:
    """Only where all vectors vary about equally across their features, as embeddings do and rows of tables do not."""
    unit = max(float(values.max()), -float(values.min()))
    if values.shape[1] < _LEAST_FEATURES or not unit:
        return np.zeros(len(values))
    spreads = np.concatenate([(values[chunk] / unit).std(axis=1, dtype=np.float64) for chunk in row_chunks(values)])
    low, high = np.quantile(spreads, [0.25, 0.75])
    return _flat(spreads, labels) if high < _EVEN_SPREADS * low else np.zeros(len(values))


def _textures(images: Array) -> tuple[Array, Array]:
    """Each image's standard deviation, and 1 less the correlation of adjacent pixels."""
    contrast = np.empty(len(images))
    roughness = np.empty(len(images))
    for chunk in image_chunks(images):
        values, units = grey(images[chunk])
        variance = _mean_square(values)
        steps = _mean_square(np.diff(values, axis=1)) + _mean_square(np.diff(values, axis=2))
        contrast[chunk] = units * np.sqrt(variance)
        roughness[chunk] = steps / np.where(variance > 0, 4 * variance, 1)
    return contrast, roughness


def _mean_square(images: Array) -> Array:
    return np.asarray(np.einsum("ijk,ijk->i", images, images) / images[0].size)
