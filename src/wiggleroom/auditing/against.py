"""A held-out set measured against the training set: separation, leaks and perceptual coverage."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.memory import data_sized
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Json
from wiggleroom.auditing.settings import Settings
from wiggleroom.auditing.sources import name_of
from wiggleroom.auditing.table import Table
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.classes import Classes, Nearest
from wiggleroom.geometry.duplicates import duplicate_groups
from wiggleroom.geometry.l2 import euclidean
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.geometry.linf import chebyshev
from wiggleroom.perception.search import nearest_steps

NEAR_LEAK = 0.2  # of the median distance between a training sample and the nearest of its class


def check_held_out(data: Dataset, held: Dataset) -> list[str]:
    if held.shape != data.shape:
        raise InputError(f"The held-out samples have the shape {held.shape}, and the training set's {data.shape}.")
    unknown = [name for name in held.classes if name not in data.classes]
    if len(unknown) == len(held.classes):
        raise InputError(
            f"The held-out labels ({listing(unknown, 4)}) are not the training set's ({listing(data.classes, 4)})."
        )
    spans = sorted(max(map(abs, part._range)) for part in (data, held))
    notes = [f"Held-out set: {note}" for note in held.notes if note not in data.notes]
    if unknown:
        notes.append(f"The held-out set has classes that the training set lacks: {listing(unknown)}.")
    if spans[1] > 50 * spans[0] or (data._is_picture and not held._is_picture):
        ranges = " and ".join(f"[{part._range[0]:g}, {part._range[1]:g}]" for part in (data, held))
        notes.append(f"The training and the held-out set seem to be on different scales: {ranges}.")
    return notes


def training_labels(data: Dataset, held: Dataset) -> Array:
    """The held-out labels as positions among the training set's classes; -1 for a class that it lacks."""
    return np.asarray(pd.Index(data.classes).get_indexer(held.classes)[held._labels])


def compare(
    data: Dataset, held: Dataset, settings: Settings, own: Array, margin: Any, runner: Runner
) -> tuple[Json, Any]:
    """`own` holds the training samples' distances within their class, and `margin` their conceptual margin."""
    count = len(data)
    alike = data._scale == held._scale
    values = _stacked(data, held, alike, runner.memory)
    scale = data._scale if alike else 1.0
    labels = training_labels(data, held)
    classes = Classes.of(np.concatenate([data._labels, np.where(labels < 0, len(data.classes), labels)]), count)
    table = Table(held, data)
    summary = dict[str, Any](name=name_of(held._source), samples=len(held))

    def record(norm: str, same: Nearest, other: Nearest) -> Array:
        same, other = (Nearest(part.distance[count:], part.neighbor[count:]) for part in (same, other))
        table.add_nearest(f"own_{norm}", same)
        table.add_nearest(norm, other)
        test, train = other.closest_pair() if (other.neighbor >= 0).any() else (0, 0)
        summary[norm] = {
            "min_distance": other.distance.min(),
            "pair": [held.rows[test], data.rows[train]],
            "median_distance": np.median(other.distance),
            "median_own_distance": np.median(same.distance),
            "nearer_other_share": np.mean(other.distance < same.distance),
        }
        return np.asarray(np.minimum(same.distance, other.distance))

    near = euclidean.search(values, classes, Request(own=True), runner.step("against-l2", "Held-out neighbours"), scale)
    distance = record("l2", near.own, near.other)
    if "linf" in settings:
        sides = (
            chebyshev.search(
                values, classes, runner.step(f"against-linf-{is_own}", "Held-out L∞"), seeds=seeds.neighbor, own=is_own
            )[0]
            for is_own, seeds in ((True, near.own), (False, near.other))
        )
        record("linf", *(side._replace(distance=side.distance / scale) for side in sides))

    apart = own[np.isfinite(own) & (own > 0)]
    threshold = NEAR_LEAK * np.median(apart) if len(apart) else 0.0
    exact = duplicate_groups(values)[count:] < count
    close = ~exact & (distance < threshold)
    table.add("leak", np.array([None, "near", "exact"])[2 * exact + close], "string")
    summary |= {
        "exact_leaks": exact.sum(),
        "conflicting_leaks": np.sum(near.other.distance[count:] == 0),
        "near_leaks": close.sum(),
        "near_leak_distance": threshold,
    }
    if "perception" in settings and settings.observer is not None and held._is_picture:
        anyone = Classes.of(np.arange(len(values)) >= count, count)
        seeds = np.where(near.own.distance < near.other.distance, near.own.neighbor, near.other.neighbor)
        step = runner.step("against-steps", "Held-out steps")
        steps = nearest_steps(values, scale, anyone, settings.observer, step, seeds=seeds).number[count:]
        table.add("steps_to_training", steps)
        summary["perception"] = _coverage(steps, margin)
    return summary, table.frame()


def _stacked(data: Dataset, held: Dataset, alike: bool, memory: int) -> Array:
    kind = np.result_type(data._values, held._values) if alike else np.float64
    values = data_sized((len(data) + len(held), data._values.shape[1]), kind, memory)
    for part, target in zip((data, held), np.split(values, [len(data)]), strict=True):
        target[:] = part._values
        if not alike:
            target /= part._scale
    return values


def _coverage(steps: Array, margin: float) -> Json:
    """Corollary 1 at the largest order n with ρ ≥ 2n + 2, which gives its best bound."""
    if margin < 2:
        return {"order": None, "coverage": None, "coverage_interval": None, "coherence_bound": None}
    order = (int(margin) - 2) // 2 if np.isfinite(margin) else np.inf
    covered = int(np.sum(np.isfinite(steps) & (steps <= order)))
    return {
        "order": order,
        "coverage": covered / len(steps),
        "coverage_interval": clopper_pearson(covered, len(steps)),
        "coherence_bound": 1 - covered / len(steps),
    }
