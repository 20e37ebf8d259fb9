"""The data and the held-out set as one array, as the searches take them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wiggleroom._core.memory import data_sized
from wiggleroom._core.types import Array
from wiggleroom.auditing.columns import Columns, nearest_in
from wiggleroom.auditing.part import Audit
from wiggleroom.data.labelled import LabelledData
from wiggleroom.geometry.classes import Classes, Nearest


@dataclass(frozen=True, eq=False)
class Stacked:
    data: LabelledData
    held_out: LabelledData
    values: Array  # the data's samples, and then the held-out ones
    scale: float
    classes: Classes  # measures the held-out samples against the data's

    def columns(self) -> Columns:
        return Columns(self.held_out, among=self.data)

    def held_out_part(self, nearest: Nearest) -> Nearest:
        return Nearest(nearest.distance[len(self.data) :], nearest.neighbor[len(self.data) :])

    def seeds(self, neighbors: Array) -> Array:
        """Likely neighbours of the held-out samples, as a search takes them."""
        return np.concatenate([np.full(len(self.data), -1), neighbors])


def stacked(audit: Audit) -> Stacked:
    return audit.shared("stacked", lambda: _stack(audit))


def held_out_nearest(audit: Audit, prefix: str) -> Nearest:
    assert audit.held_out is not None
    return nearest_in(audit.result.table("against"), prefix, audit.held_out, audit.data)


def _stack(audit: Audit) -> Stacked:
    data = audit.data
    held_out = audit.held_out
    assert held_out is not None
    sides = (data.features, held_out.features)
    same_scale = sides[0].scale == sides[1].scale
    kind = np.result_type(*(side.values for side in sides)) if same_scale else np.float64
    values = data_sized((len(data) + len(held_out), data.features.count), kind, audit.runner.memory)
    for side, target in zip(sides, np.split(values, [len(data)]), strict=True):
        target[:] = side.values
        if not same_scale:
            target /= side.scale
    labels = held_out.labels_among(data.classes)
    labels = np.where(labels < 0, len(data.classes), labels)
    classes = Classes.of(np.concatenate([data.labels, labels]), len(data))
    return Stacked(data, held_out, values, sides[0].scale if same_scale else 1.0, classes)
