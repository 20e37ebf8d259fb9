"""What the L2 search's tasks take, roughly. It weighs them in the progress bar, and tells whether scouts pay."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Classes
from wiggleroom.geometry.l2.sweep import Request

# In steps, each as long as one addition that waits for the one before it.
_PER_PRODUCT = 1 / 150
_PER_DISTANCE = 0.35  # to transpose it, and to select from its row
_PER_SCREENED_DISTANCE = 0.75
_PER_CLASS = 25
_PER_PROJECTION = 2000
_PER_FLOAT_VERTEX = 70
_PER_BYTE_VERTEX = 35
_PER_VERTEX_VALUE = 0.2
_PER_TREE_QUERY = 2000
_UNSCREENED_SHARE = 0.2  # of a projection, to find that a hull does not matter

# A query's bound falls about ln(classes) times as it meets the classes. For each time, so many hulls are projected on:
_BLIND_PROJECTIONS = 1.1
_SCOUTED_PROJECTIONS = 0.3


class Effort(NamedTuple):
    products: float  # multiply-adds
    steps: float

    @property
    def total(self) -> float:
        return self.steps + self.products * _PER_PRODUCT


@dataclass(frozen=True)
class Prices:
    """Of one search."""

    request: Request
    features: int
    members: int
    classes: int
    per_distance: float
    per_projection: float

    @classmethod
    def of(cls, classes: Classes, values: Array, request: Request, is_screened: bool) -> Prices:
        members = len(classes.members)
        typical_class = float(classes.sizes @ classes.sizes) / members
        per_vertex = _PER_BYTE_VERTEX if values.itemsize == 1 else _PER_FLOAT_VERTEX
        vertices = min(request.neighbors, typical_class)
        per_projection = _PER_PROJECTION + per_vertex * vertices
        per_class = float(_PER_CLASS)
        if request.neighbors and not is_screened:  # Each step reads all vertices, and each class takes some steps.
            per_projection += _PER_VERTEX_VALUE * vertices * values.shape[1] * min(values.shape[1], 100) ** 0.5
            per_class += _UNSCREENED_SHARE * per_projection
        per_distance = (_PER_SCREENED_DISTANCE if is_screened else _PER_DISTANCE) + per_class * classes.count / members
        per_projection *= request.neighbors > 0
        return cls(request, values.shape[1], members, classes.count, per_distance, per_projection)

    def scouting_pays(self, panel_size: float) -> bool:
        if self.request.all_pairs or not self.request.others:
            return False
        saved = (self._projections(scouted=False) - self._projections(scouted=True)) * self.per_projection
        return saved > self.scouting(1, panel_size).total

    def scouting(self, queries: int, panel_size: float) -> Effort:
        return Effort(queries * (panel_size + self.classes) * self.features, queries * self.per_projection)

    def block(self, queries: int, members: int, *, scouted: bool, ways: int = 1) -> Effort:
        distances = queries * members
        projections = ways * distances / self.members * self._projections(scouted=scouted)
        return Effort(
            distances * self.features, ways * distances * self.per_distance + projections * self.per_projection
        )

    def by_tree(self, queries: int) -> Effort:
        return Effort(0, queries * (_PER_TREE_QUERY + self.per_projection / self.classes))

    def _projections(self, *, scouted: bool) -> float:
        """For one query, on other classes' hulls, beside its scout's."""
        if not self.request.others:
            return 0
        if self.request.all_pairs:
            return self.classes - 1
        return math.log(self.classes) * (_SCOUTED_PROJECTIONS if scouted else _BLIND_PROJECTIONS)
