"""Samples that are unlike the real ones: far from every class, or nearly constant.

Each kind of evidence is a ratio to its own limit, so above 1 is an outlier. What is usual in a sample's own class never
counts against it, which keeps a small class, or a class of blank images, from being flagged.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np
import pandas as pd

from wiggleroom._core.errors import agreeing, counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.display.wording import sample_called
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.findings.kind import Kind, Queue, Words
from wiggleroom.findings.neighbors import Images, grey, image_chunks, images_of, neighbor_lists
from wiggleroom.geometry.neighbors.lists import NeighborLists, nearest_lists
from wiggleroom.geometry.products.points import row_chunks
from wiggleroom.results.result import Result
from wiggleroom.results.schema import Section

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

_BATCH = 4  # A batch has so many more samples at least,
_GAP = 1.75  # and the landmark's distance over theirs is at least so many times the usual.

_FLAT = 0.1  # of the usual contrast
_ROUGH = 0.7  # White noise has a roughness of 1.
_ROUGHER = 1.7  # times the usual
_LEAST_FEATURES = 32  # for a vector to be called constant
_EVEN_SPREADS = 1.2  # the upper quartile over the lower


def outlier_scores(values: Array, labels: Array, lists: NeighborLists, images: Images | None, runner: Runner) -> Array:
    """From 0 to 1, and above 0.5 for an outlier."""
    evidence = [np.zeros(len(values))]
    extent = _extent(values)
    filled = int((lists.index >= 0).all(axis=0).sum())
    if extent and filled:
        evidence.append(_far(lists.distance[:, (filled - 1) // 2], labels, lists, extent))
        wide = _landmark_distances(values, runner)
        if wide is not None:
            evidence.append(_far(wide, labels, lists, extent))
            evidence.append(_classless_batch(wide, labels, lists))
    if images is None:
        evidence.append(_flat_vectors(values, labels))
    else:
        contrast, roughness = _textures(images.pixels)
        evidence.append(_flat(contrast, labels))
        evidence.append(roughness / np.maximum(_ROUGH, _ROUGHER * _usual(roughness, labels, np.maximum)[labels]))
    return np.asarray(1 - 1 / (1 + np.max(evidence, axis=0)))


def _landmark_distances(values: Array, runner: Runner) -> Array | None:
    """To the 16th nearest of some random samples, which lies beyond any small batch of junk. None in a small set."""
    count = min(_MOST_LANDMARKS, len(values) // _SAMPLES_PER_LANDMARK)
    if count <= _LANDMARK_RANK:
        return None
    landmarks = np.random.default_rng(0).choice(len(values), count, replace=False)
    step = runner.step("landmarks", "Outliers")
    return nearest_lists(values, landmarks, np.arange(len(values)), _LANDMARK_RANK, step).distance[:, -1]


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


def _fence(values: Array, usual: Array) -> float:
    """How many times the usual is too much, to judge by the spread of those ratios."""
    known = (values > 0) & (usual > 0)
    if not known.any():
        return 1.0
    low, high = np.quantile(np.log(values[known]) - np.log(usual[known]), [0.25, 0.75])
    spread = min(high - low, 1)
    return float(np.exp(spread * (_RANGES + _RANGES_PER_RANGE * spread)))


def _far(reach: Array, labels: Array, lists: NeighborLists, extent: float) -> Array:
    """Beside what is usual in the sample's own class, and in that of its nearest neighbour."""
    by_class = _usual(reach, labels, np.maximum)
    usual = np.maximum(by_class[labels], by_class[labels[lists.index[:, 0]]])
    tied = np.isclose(reach, np.quantile(reach, 0.5, method="lower"), rtol=1e-6, atol=0).mean()
    margin = _DISCRETE_MARGIN if tied > _TIED_SHARE + 2 / len(reach) else _MARGIN
    by_margin = usual + (margin + _FEW_SAMPLES / len(reach)) * extent
    return np.asarray(reach / np.maximum(usual * _fence(reach, usual), by_margin))


def _classless_batch(wide: Array, labels: Array, lists: NeighborLists) -> Array:
    """An encoder may put junk close to real samples, but as a tight batch of its own, in which no label prevails."""
    near = lists.distance[:, _BATCH - 1]
    gap = np.divide(wide, near, out=np.zeros(len(wide)), where=near > 1e-9 * wide)
    usual = float(np.median(gap))
    limit = max(usual * _fence(gap, np.full(len(gap), usual)), _GAP * max(1, usual))
    around = np.sort(np.column_stack([labels, labels[lists.index[:, : 2 * _BATCH]]]), axis=1)
    prevails = (around == around[:, [_BATCH]]).sum(axis=1) > _BATCH  # A majority takes in the middle one.
    return np.where(prevails | (lists.index[:, 2 * _BATCH - 1] < 0), 0, gap / limit)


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


class Outliers(Section):
    place = "outliers"
    samples: Annotated[int, "Samples that are far from every class, nearly constant, or noise."]


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    lists = neighbor_lists(audit)
    lists = lists._replace(distance=lists.distance * data.features.scale)
    scores = outlier_scores(data.features.values, data.labels, lists, images_of(data), runner)
    flagged = scores > 0.5
    columns = Columns(data)
    columns.add("outlier_score", scores)
    columns.add("outlier", flagged, "boolean")
    return Output(sections=[Outliers(samples=int(flagged.sum()))], columns=columns)


def _cases(result: Result) -> pd.DataFrame:
    flagged = result.samples[result.samples["outlier"].to_numpy(bool, na_value=False)]
    cases = pd.DataFrame({"row": flagged["index"], "score": flagged["outlier_score"]})
    return cases.sort_values("score", ascending=False, kind="stable")


def _words(result: Result, cases: pd.DataFrame) -> Words | None:
    if cases.empty:
        return None
    worst = sample_called(result.samples, cases["row"].iloc[0])
    text = f"{counted(len(cases), 'sample')} {agreeing(len(cases), 'looks', 'look')} unlike the rest"
    return Words(f"{text}: {worst}." if len(cases) == 1 else f"{text}, most of all {worst}.")


KIND = Kind(
    name="outliers",
    title="Outliers",
    parts=(
        Part(
            name="outliers",
            compute=_compute,
            sections=(Outliers,),
            columns={"outlier_score": "float64", "outlier": "boolean"},
            needs=("neighbors",),
        ),
    ),
    question="outlier",
    find=_cases,
    about=(
        "An outlier is far from every class, nearly constant, or noise (an estimate). It may be junk, or rare and "
        "worth keeping. The columns outlier and outlier_score in samples.parquet have them all."
    ),
    words=_words,
    queues=(Queue("outliers", "Outliers", "This is unlike the rest. Is it junk, or just rare?"),),
    dropped_as="as an outlier",
)
