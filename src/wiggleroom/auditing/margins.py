"""What the parts that search for the nearest sample of another class have in common."""

from __future__ import annotations

from typing import Annotated, Self

import numpy as np

from wiggleroom._core.types import Array, Arrays
from wiggleroom.auditing.part import Audit
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Margins, Nearest
from wiggleroom.results.schema.section import Section


class Separation(Section):
    min_distance: Annotated[float, "The least distance between two samples of different classes."]
    pair: Annotated[tuple[int, int], "Their rows."]
    median_distance: Annotated[float, "The median distance of a sample to another class."]

    @classmethod
    def of(cls, nearest: Nearest, data: LabelledData) -> Self:
        distances = nearest.distance[nearest.neighbor >= 0]
        return cls(
            min_distance=distances.min(), pair=closest_rows(nearest, data), median_distance=float(np.median(distances))
        )


def closest_rows(nearest: Nearest, data: LabelledData) -> tuple[int, int]:
    first, second = nearest.closest_pair()
    return int(data.rows[first]), int(data.rows[second])


def class_margins(name: str, margins: Margins, data: LabelledData) -> dict[str, Arrays]:
    """The margin of each pair of classes, and the two rows that attain it."""
    if not margins.distance.size:
        return {"margins": {}}
    ends = np.stack([margins.sample, margins.neighbor], axis=2)
    return {"margins": {name: margins.distance, f"{name}_pair": np.where(ends < 0, -1, data.rows[ends])}}


def likely_neighbors(audit: Audit, *parts: str) -> Array | None:
    """The neighbours that the first of these parts found, if any has run. A search that starts there is quicker."""
    found = next((part for part in parts if part in audit.result.entries), None)
    return None if found is None else audit.positions(f"{found}_neighbor")
