"""The chance that each label is wrong, from several kinds of evidence.

A group of copies counts as one sample, and all evidence about a sample is gathered with that sample left out. So a
wrong label cannot vouch for itself, however often it stands.
"""

from __future__ import annotations

import numpy as np

from wiggleroom._core.memory import data_sized
from wiggleroom._core.processors import single_blas_thread
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.findings.labels.class_spans import span_distances
from wiggleroom.findings.labels.kernel_ridge import likely_classes
from wiggleroom.findings.labels.label_noise import Doubts, Evidence, doubts
from wiggleroom.geometry.neighbors.components import Components
from wiggleroom.geometry.neighbors.lists import NeighborLists
from wiggleroom.geometry.products.points import row_chunks

_PLACES = 12  # the most classes that are weighed for one sample
_COMPONENT_WORK = 6e9  # samples × components²
_COMPONENTS = (256, 1024)
_LEAST_CROWD = 6  # So many copies are taken for separate observations, as in a table of a few yes-or-no columns.
_LEAST_SAMPLES = 4


def label_doubts(
    values: Array, labels: Array, groups: Array, lists: NeighborLists, probabilities: Array | None, runner: Runner
) -> Doubts:
    """`groups` gives each sample the first of its copies, or itself. `probabilities` are (samples, classes)."""
    teachers = _teachers(labels, groups)
    teacher_of = teachers[np.searchsorted(groups[teachers], groups)]
    classmates = np.bincount(labels[teachers], minlength=labels.max() + 1)[labels] - (labels[teacher_of] == labels)
    has_evidence = (classmates > 0) | (np.bincount(groups)[groups] >= _LEAST_CROWD)
    if np.sum(has_evidence) < _LEAST_SAMPLES:
        return Doubts(np.full(len(labels), np.nan), np.full(len(labels), -1))
    with single_blas_thread():  # The result is then the same for every number of threads.
        evidence = _gather(values, labels, groups, teacher_of, lists, probabilities, runner)
        found = doubts(evidence, np.flatnonzero(has_evidence))
    found.chance[~has_evidence] = found.chance[has_evidence].mean()
    return found


def _gather(
    values: Array,
    labels: Array,
    groups: Array,
    teacher_of: Array,
    lists: NeighborLists,
    probabilities: Array | None,
    runner: Runner,
) -> Evidence:
    count = int(labels.max()) + 1
    width = int(np.clip(np.sqrt(_COMPONENT_WORK / len(values)), *_COMPONENTS))
    components = Components.of(values, width)
    points = data_sized((len(values), components.apply(values[:1]).shape[1]), np.float32, runner.memory)
    for chunk in row_chunks(values, 1 << 23):
        points[chunk] = components.apply(values[chunk])
    teachers = np.unique(teacher_of)
    candidates = likely_classes(
        points, labels, teacher_of, min(count, _PLACES), runner.step("ridge", "Weighing labels")
    )
    classes = candidates.classes
    kinds = [
        candidates.scores,
        -np.sqrt(span_distances(points, labels, teacher_of, classes, runner.step("spans", "Weighing labels"))),
        np.log(_votes(classes, labels, groups, lists) + 0.02),
        _crowd_votes(classes, labels, groups),
    ]
    if probabilities is not None:
        kinds.append(np.log(np.take_along_axis(probabilities.T, classes, axis=0) + 1e-4))
    least_weights = np.append(np.zeros(len(kinds)), -np.inf)
    kinds.append(np.log(np.bincount(labels[teachers], minlength=count) + 1)[classes])
    # A far class has a place only where it is the given label, and the fit must not learn the labels from that.
    closed = np.zeros(classes.shape, bool)
    if count > _PLACES:
        closed[candidates.scores.argmin(axis=0), np.arange(len(labels))] = True
    return Evidence(np.stack(kinds), classes, np.bincount(labels) / len(labels), closed, least_weights)


def _teachers(labels: Array, groups: Array) -> Array:
    """For each group, in their order, its first sample with its commonest label. Only these are learnt from."""
    _, first, counts = np.unique(groups * (labels.max() + 1) + labels, return_index=True, return_counts=True)
    commonest_first = first[np.lexsort((first, -counts, groups[first]))]
    return np.asarray(commonest_first[np.unique(groups[commonest_first], return_index=True)[1]])


def _votes(classes: Array, labels: Array, groups: Array, lists: NeighborLists) -> Array:
    """Each class's share among the neighbours outside the sample's own group, the nearer weighing more."""
    counts = (lists.index >= 0) & (groups[lists.index] != groups[:, None])
    distance = np.where(counts, lists.distance, np.inf)
    nearest = distance.min(axis=1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = np.nan_to_num(np.exp(4 * (1 - distance / nearest)))
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    theirs = labels[lists.index]
    return np.stack([(weights * (theirs == place[:, None])).sum(axis=1) for place in classes])


def _crowd_votes(classes: Array, labels: Array, groups: Array) -> Array:
    """In a large group, the log of how many of the other members have each class. Elsewhere 0."""
    votes = np.zeros(classes.shape)
    crowded = np.flatnonzero(np.bincount(groups)[groups] >= _LEAST_CROWD)
    if len(crowded):
        stride = labels.max() + 1
        present = np.sort(groups[crowded] * stride + labels[crowded])
        asked = groups[crowded] * stride + classes[:, crowded]
        others = np.searchsorted(present, asked, side="right") - np.searchsorted(present, asked)
        others[0] -= 1
        votes[:, crowded] = np.log(others + 0.5)
    return votes
