"""What an attacker may do: stay within a radius, or move each feature within its own budget."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.models.attacks.quick import Bounds
from wiggleroom.models.attacks.regions import Ball, Box, Region
from wiggleroom.results.epsilon import Epsilon


@dataclass(frozen=True, eq=False)
class Budget:
    limits: dict[str, float]  # by column, in its own units
    reach: Array  # for each feature, in the audit's units

    def __str__(self) -> str:
        return ",".join(f"{name}={limit:g}" for name, limit in self.limits.items())


Threat: TypeAlias = Epsilon | Budget


def region_around(samples: Array, threat: Threat, bounds: Bounds) -> Region:
    """`samples` are flat. The bounds give way to a sample that is outside them."""
    low, high = bounds or (-np.inf, np.inf)
    least = np.minimum(samples, low)
    most = np.maximum(samples, high)
    if isinstance(threat, Budget):
        return Box(samples, least, most, threat.reach)
    if threat.norm == "linf":
        return Box(samples, least, most, np.full(samples.shape[1], float(threat.radius)))
    return Ball(samples, least, most, float(threat.radius))


def allows_a_move(threat: Threat) -> bool:
    return bool(threat.reach.any() if isinstance(threat, Budget) else threat.radius)
