"""How many unnoticeable steps lie between each image and another class."""

from __future__ import annotations

import hashlib
import math
from typing import Annotated

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.data.labelled import LabelledData
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.geometry.classes import Classes
from wiggleroom.perception.coherence import largest_order
from wiggleroom.perception.finite import scale_curves
from wiggleroom.perception.laws import plain
from wiggleroom.perception.nearest import Steps, nearest_steps
from wiggleroom.perception.observer import Observer, chain_link, from_table, tabulated
from wiggleroom.results.previews import PREVIEWS, spaced_links, thumbnails
from wiggleroom.results.result import Result
from wiggleroom.results.schema import Section
from wiggleroom.robustness.separation import class_margins, closest_rows, likely_neighbors

_SHOWN_LINKS = 8
_NEEDS_PIXELS = "The perceptual part needs the pixels of images, and --embed measures embeddings. Audit without it."
_NEEDS_IMAGES = (
    "The perceptual part needs images with values in [0, 1]. For flat rows or other ranges, use --shape and --scale."
)


class Perception(Section):
    place = "perception"
    observer: Annotated[str, "The observer, with its settings."]
    conceptual_margin: Annotated[int | float, "ρ: the fewest steps between two classes."]
    pair: Annotated[tuple[int, int], "The rows that are so near."]
    regular: Annotated[bool, "Whether ρ > 1."]
    max_order: Annotated[int | float | None, "The largest order of generalisation that the data allows."]
    median_steps: Annotated[float, "The median steps from a sample to another class."]


def observer_of(result: Result) -> Observer | None:
    """The observer of a result on images: the one that was asked for, else the default."""
    entry = result.entries.get("perception") or result.entries.get("observer")
    if entry is None:
        return Observer.weber() if result.data.is_picture else None
    name = entry.settings.get("observer") or entry.details["observer"]
    if "observer" not in entry.arrays:
        return Observer.parse(name)
    stored = entry.arrays["observer"]
    return from_table(name, stored["table"], bool(stored["lattice"]))


def search(data: LabelledData, labels: Array, observer: Observer, seeds: Array | None, runner: Runner) -> Steps:
    step = runner.step("steps", "Perceptual steps")
    return nearest_steps(data.features.values, data.features.scale, Classes.of(labels), observer, step, seeds=seeds)


def summarise(steps: Steps, counted: Array, observer: Observer, data: LabelledData) -> Perception:
    """Of the samples in the mask `counted`."""
    margin = plain(steps.number[counted].min())
    return Perception(
        observer=observer.name,
        conceptual_margin=margin,
        pair=closest_rows(steps.nearest, data),
        regular=margin > 1,
        max_order=largest_order(margin),
        median_steps=np.quantile(steps.number[counted], 0.5, method="lower"),
    )


def _chosen(audit: Audit) -> Observer:
    return audit.settings.observer or Observer.weber()


def _obstacle(audit: Audit) -> str | None:
    if audit.data.is_picture:
        return None
    obstacle = _NEEDS_IMAGES if audit.data.embedded is None else _NEEDS_PIXELS
    if audit.settings.observer is not None:
        raise InputError(obstacle)
    return obstacle


def _settings(audit: Audit) -> Json:
    observer = _chosen(audit)
    features = audit.data.features
    if observer.lattice and (features.values.dtype != np.uint8 or 255 % features.scale):
        raise InputError(f"The observer {observer.name} is on the 8-bit lattice, and needs 8-bit images.")
    table = tabulated(observer)
    return {
        "observer": observer.name,
        "observer_table": None if table is None else hashlib.sha256(table.data).hexdigest(),
    }


def _compute(audit: Audit, runner: Runner) -> Output:
    data = audit.data
    observer = _chosen(audit)
    steps = search(data, data.labels, observer, likely_neighbors(audit, "linf", "l2"), runner)
    record = summarise(steps, np.ones(len(data), bool), observer, data)
    columns = Columns(data)
    columns.add("steps", steps.number)
    columns.add_rows("steps_neighbor", steps.nearest.neighbor)
    arrays = class_margins("steps", steps.margins, data) | _observer_arrays(observer)
    arrays["scales"] = scale_curves(data.features.values, data.features.scale, data.labels, observer, runner)
    if math.isfinite(record.conceptual_margin):
        arrays[PREVIEWS] = _chain(record.pair, observer, data)
    return Output(sections=[record], columns=columns, arrays=arrays, shown_rows=record.pair)


def _observer_arrays(observer: Observer) -> dict[str, Arrays]:
    table = tabulated(observer)
    return {} if table is None else {"observer": {"table": table, "lattice": np.array(observer.lattice)}}


def _chain(pair: tuple[int, int], observer: Observer, data: LabelledData) -> Arrays:
    """A few evenly spaced links of the shortest chain between two rows."""
    start, end = data.features.take(data.positions(pair), np.float64)
    count = int(observer.steps(start, end))
    links = spaced_links(count, _SHOWN_LINKS)
    images = np.stack([chain_link(observer, start, end, int(link), count) for link in links])
    return {"chain_links": links, "chain": thumbnails(images, data)}


PART = Part(
    name="perception",
    compute=_compute,
    sections=(Perception,),
    columns={"steps": "float64", "steps_neighbor": "Int64"},
    obstacle=_obstacle,
    after=("l2", "linf"),
    settings=_settings,
)

# Probes and `clean --steps` use the audit's --observer, even if the perception part has not run.
OBSERVER_PART = Part(
    name="observer",
    compute=lambda audit, _: Output(details=_settings(audit), arrays=_observer_arrays(_chosen(audit))),
    selectable=False,
    joins=lambda audit: audit.settings.observer is not None and not audit.has("perception"),
    cached=False,
)
