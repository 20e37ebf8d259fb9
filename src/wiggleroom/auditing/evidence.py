"""The pixels that the report shows, kept with the result so that it can be drawn without the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from wiggleroom._core.types import Array, Arrays
from wiggleroom.auditing.result import AuditResult
from wiggleroom.data.dataset import Dataset, is_image_shape
from wiggleroom.data.images.decoding import resized
from wiggleroom.perception.observer import Observer

SHOWN = 12
SHOWN_SUSPECTS = 24
_LINKS = 8
_SIDE = 72


def thumbnails(images: Array, data: Dataset) -> Array:
    """8-bit grey or RGB, at most 72 pixels on a side. Other ranges than [0, 1] are stretched to it."""
    low, high = (0.0, 1.0) if data._is_picture else data._range
    pixels = np.rint(255 * ((images - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)
    pixels = pixels.reshape(len(images), *data.shape[:2], data.shape[2] if len(data.shape) > 2 else 1)
    pixels = pixels[..., : 3 if pixels.shape[3] >= 3 else 1]
    if (shrink := _SIDE / max(data.shape[:2])) < 1 and len(pixels):
        size = tuple(max(1, round(side * shrink)) for side in data.shape[:2])
        return np.stack([resized(image, size, "stretch") for image in pixels])
    return np.asarray(pixels)


def spaced_links(steps: int, most: int) -> Array:
    """Which images of a chain to show: both ends, and evenly spaced ones between."""
    return np.unique(np.linspace(0, steps, most).round().astype(int))


def chain_sample(observer: Observer, x: Array, y: Array) -> tuple[Array, Array]:
    """A few evenly spaced links of the shortest chain: their numbers, and the images."""
    count = observer.steps(x, y)
    links = spaced_links(count, _LINKS)
    return links, np.stack([observer._between(x, y, int(link), count) for link in links])


def gather(result: AuditResult) -> Arrays:
    data = result.data
    summary = result.summary
    samples = result.samples
    evidence: Arrays = {}
    rows: list[int] = []
    is_image = is_image_shape(data.shape)
    for kind in ("nearest", "local", "global") if "hull" in summary else ():
        points = result.critical_points(kind)
        order = points.distances / points.neighbor_distances if kind == "local" else points.distances
        chosen = np.argsort(order, kind="stable")[:SHOWN]
        evidence[f"{kind}_pairs"] = chosen
        if is_image:
            evidence[f"{kind}_projections"] = thumbnails(points[chosen], data)
        rows += [*points.samples[chosen], *points.neighbors[chosen]]
    if not is_image:
        return evidence

    listed = samples.loc[result.suspects.groupby("reason").head(SHOWN_SUSPECTS)["index"]]
    rows += [
        row for name in ("index", "l2_neighbor", "own_l2_neighbor", "duplicate_of") for row in listed[name].dropna()
    ]
    rows += [row for part in ("l2", "linf", "perception") if part in summary for row in summary[part]["pair"]]
    observer = result._observer
    if observer is not None and summary.get("perception", {}).get("conceptual_margin", "inf") != "inf":
        ends = data._take(np.searchsorted(data.rows, summary["perception"]["pair"]), np.float64)
        evidence["chain_links"], chain = chain_sample(observer, *ends)
        evidence["chain"] = thumbnails(chain, data)
    if result.against is not None:
        held = result._set("against")
        leaks = closest_leaks(result)
        evidence["leaks"] = thumbnails(held._take(np.searchsorted(held.rows, leaks["index"])), data)
        rows += leaks["twin"].tolist()
    evidence["rows"] = np.unique(np.array(rows, np.int64))
    evidence["pixels"] = thumbnails(data._take(np.searchsorted(data.rows, evidence["rows"])), data)
    return evidence


def closest_leaks(result: AuditResult) -> Any:
    """The held-out rows that are nearest to a training sample, with that `twin` and the `distance`."""
    leaks = result.against[result.against["leak"].notna()]
    other = ~(leaks["own_l2_distance"] < leaks["l2_distance"]) & leaks["l2_distance"].notna()
    twins = {
        name: leaks[f"l2_{column}"].where(other, leaks[f"own_l2_{column}"])
        for name, column in (("twin", "neighbor"), ("distance", "distance"))
    }
    return leaks.assign(**twins).sort_values("distance", kind="stable").head(SHOWN)
