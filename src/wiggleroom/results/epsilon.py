"""A radius with its norm, as --epsilon takes it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from wiggleroom._core.errors import InputError
from wiggleroom._core.exact import shortest_text, typed
from wiggleroom.geometry.conflicts.graph import Reach

_NORMS = ("l2", "linf")


class Epsilon(NamedTuple):
    norm: str
    radius: Fraction

    @classmethod
    def parse(cls, spec: object) -> Epsilon:
        """From "l2:0.5", "linf:8/255" or a (norm, radius) pair."""
        if isinstance(spec, tuple) and len(spec) == 2:
            norm, radius = spec
        else:
            norm, _, radius = str(spec).partition(":")
        norm = str(norm).strip().lower()
        if norm not in _NORMS or radius == "":
            raise InputError(f"--epsilon takes a norm and a radius, such as l2:0.5 or linf:8/255, not {spec!r}.")
        if typed(radius, "--epsilon") < 0:
            raise InputError(f"--epsilon must not be negative, but is {radius}.")
        return cls(norm, typed(radius))

    @classmethod
    def parse_all(cls, specs: object) -> tuple[Epsilon, ...]:
        if specs is None:
            return ()
        is_pair = isinstance(specs, tuple) and len(specs) > 0 and specs[0] in _NORMS
        if is_pair or isinstance(specs, str) or not isinstance(specs, Iterable):
            return (cls.parse(specs),)
        return tuple(map(cls.parse, specs))

    def __str__(self) -> str:
        return f"{self.norm}:{shortest_text(self.radius)}"

    def reach(self, scale: float) -> Reach:
        """Two samples within this of each other are in conflict."""
        return Reach(2 if self.norm == "l2" else math.inf, 2 * self.radius * typed(scale))
