"""How many unnoticeable steps lie between each image and another class."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np

from wiggleroom._core.errors import InputError, counted
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.data.labelled import LabelledData
from wiggleroom.display.blocks import Block, Chapter, Figures, Strips, Text
from wiggleroom.display.cards import SampleCards, chain_cards
from wiggleroom.display.drawing import BLUE, GREEN, GREY, ORANGE, canvas, in_percent, leave_out, legend
from wiggleroom.display.wording import Statement, number, sample_named
from wiggleroom.engine.part import Audit, Columns, Output, Part
from wiggleroom.engine.topic import Topic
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

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def _statements(result: Result) -> Iterator[Statement]:
    found = result.find(Perception)
    if found is None:
        return
    if math.isinf(found.conceptual_margin):
        text = "No chain of unnoticeable changes joins two classes"
    else:
        changes = counted(int(found.conceptual_margin), "unnoticeable change")
        first, second = (sample_named(result.samples, row) for row in found.pair)
        text = f"It takes {changes} to turn row {first} into row {second}, of another class"
    text += f" (observer {found.observer}). The data is {'' if found.regular else 'not '}perceptually regular"
    text += f", and allows generalisation to order {number(found.max_order)}." if found.max_order else "."
    yield Statement("Conceptual margin", text, "exact")


def _chapters(result: Result, cards: SampleCards) -> Iterator[Chapter]:
    found = result.find(Perception)
    if found is None:
        return
    words = (
        f"One step changes every pixel by less than the observer {found.observer} can notice. That observer is a "
        "stated model, not a measurement of people. Any classifier that labels both ends of a chain correctly must "
        "change its answer between two neighbouring images that look the same."
    )
    scales = (
        "Real images are many steps apart, so at one step each has no neighbour, and failure rate and curvature "
        "are 0 for any labels: that is no sign of coherence. The curves count up to n steps as one, on a seeded "
        f"sample of {int(result.arrays('scales')['samples']):,} (estimates). The labels carry structure where they "
        "stay below the shuffled ones."
    )
    chain = chain_cards(cards.previews.arrays, f"From row {found.pair[0]} to row {found.pair[1]}")
    blocks: list[Block] = [
        Text(words),
        Strips(chain, "The shortest chain between two classes"),
        Text(scales),
        Figures(["scale-"]),
    ]
    yield Chapter("perception", "Perceptual distance", blocks)


def _figures(result: Result) -> Iterator[tuple[str, Figure]]:
    curves = result.arrays("scales")
    if not curves:
        return
    figure, axes = canvas("Failure rate over scale", "scale n (steps that count as one)", "")
    axes.plot(curves["n"], curves["isolated"], color=GREY, linestyle=":", label="samples with no neighbour")
    axes.plot(curves["n"], curves["failure_rate"], color=BLUE, label="failure rate of the labels")
    axes.plot(curves["n"], curves["shuffled_failure_rate"], color=ORANGE, linestyle="--", label="with shuffled labels")
    axes.set_yscale("symlog", linthresh=0.001, linscale=0.3)
    in_percent(axes)
    legend(axes, loc="below")
    if not np.nan_to_num(curves["shuffled_failure_rate"]).any() and not np.nan_to_num(curves["failure_rate"]).any():
        leave_out(axes, "The failure rate is 0 at every scale tried, with shuffled labels too.")
    yield "scale-failure-rate", figure
    figure, axes = canvas("Perceptual curvature over scale", "scale n (steps that count as one)", "mean curvature")
    axes.plot(curves["n"], curves["curvature"], color=GREEN)
    if not np.nan_to_num(curves["curvature"]).any():
        leave_out(axes, "The perceptual curvature is 0 at every scale tried.")
    yield "scale-curvature", figure


_PART = Part(
    name="perception",
    compute=_compute,
    sections=(Perception,),
    columns={"steps": "float64", "steps_neighbor": "Int64"},
    obstacle=_obstacle,
    after=("l2", "linf"),
    settings=_settings,
)

# Probes and `clean --steps` use the audit's --observer, even if the perception part has not run.
_OBSERVER_PART = Part(
    name="observer",
    compute=lambda audit, _: Output(details=_settings(audit), arrays=_observer_arrays(_chosen(audit))),
    selectable=False,
    joins=lambda audit: audit.settings.observer is not None and not audit.has("perception"),
    cached=False,
)
TOPIC = Topic(parts=(_PART, _OBSERVER_PART), statements=_statements, chapters=_chapters, figures=_figures)
