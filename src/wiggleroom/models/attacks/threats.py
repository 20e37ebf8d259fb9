"""What an attacker may do: stay within a radius, or move each feature within a `--budget` in its own units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.exact import typed
from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData
from wiggleroom.models.attacks.projected_gradient import Bounds
from wiggleroom.models.attacks.regions import Ball, Box, Region
from wiggleroom.models.loading.inputs import AUDITED, raw_units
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


class NamedFeatures(NamedTuple):
    names: list[str]  # a column's name, `column=category`, or else the feature's number
    gain: Array
    offset: Array

    def in_own_units(self, values: Array) -> Array:
        return np.asarray(values * self.gain + self.offset)


def named_features(data: LabelledData) -> NamedFeatures:
    count = data.features.count
    categories = data.transform.categories or {}
    names = []
    for column in data.transform.columns or ():
        names += [f"{column}={category}" for category in categories[column]] if column in categories else [column]
    if len(names) != count:
        names = [str(number) for number in range(count)]
    units = raw_units(data) if _has_own_units(data) else AUDITED
    gain, offset = (np.broadcast_to(part, data.features.shape).ravel() for part in units)
    return NamedFeatures(names, gain, offset)


def parse_budget(given: str | Mapping[str, float] | None, data: LabelledData) -> Budget | None:
    if given is None:
        return None
    if not _has_own_units(data):
        raise InputError("--budget needs features with units of their own, which --embed and --unit-norm take away.")
    features = named_features(data)
    limits = _limits(given)
    reach = np.zeros(len(features.names))
    for name, limit in limits.items():
        if name in (data.transform.categories or {}):
            raise InputError(f"--budget: the column {name!r} holds categories, so it cannot move by an amount.")
        if name not in features.names:
            raise InputError(f"--budget: there is no feature {name!r}. The features are {listing(features.names)}.")
        reach[features.names.index(name)] = limit
    return Budget(limits, reach / features.gain)


def _has_own_units(data: LabelledData) -> bool:
    return data.transform.embedding is None and not data.transform.unit_norm


def _limits(given: str | Mapping[str, float]) -> dict[str, float]:
    if isinstance(given, Mapping):
        pairs: list[tuple[str, object]] = [(str(name), limit) for name, limit in given.items()]
    else:
        pairs = [(name.strip(), limit) for name, _, limit in (item.rpartition("=") for item in str(given).split(","))]
    if not pairs or not all(name for name, _ in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError(f"--budget takes each feature once with its limit, as age=2,income=500, not {given!r}.")
    limits = {name: float(typed(limit, f"The --budget of {name!r}")) for name, limit in pairs}
    if negative := [name for name, limit in limits.items() if limit < 0]:
        raise InputError(f"--budget must not be negative, but is for {listing(negative)}.")
    return limits
