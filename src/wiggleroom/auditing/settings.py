"""What an audit measures, checked before any work starts."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from wiggleroom._core.errors import InputError, listing, whole_number
from wiggleroom._core.exact import shortest_text, typed
from wiggleroom._core.types import Json
from wiggleroom.data.dataset import Dataset
from wiggleroom.geometry.conflicts.graph import Reach
from wiggleroom.perception.observer import Observer

PARTS = ("hull", "linf", "perception", "ceiling", "labels")


class Epsilon(NamedTuple):
    norm: str
    radius: Fraction

    @classmethod
    def parse(cls, spec: Any) -> Epsilon:
        """From "l2:0.5", "linf:8/255" or a (norm, radius) pair."""
        norm, radius = spec if isinstance(spec, tuple) and len(spec) == 2 else str(spec).partition(":")[::2]
        if str(norm).strip().lower() not in ("l2", "linf") or radius == "":
            raise InputError(f"--epsilon takes a norm and a radius, such as l2:0.5 or linf:8/255, not {spec!r}.")
        if typed(radius, "--epsilon") < 0:
            raise InputError(f"--epsilon must not be negative, but is {radius}.")
        return cls(norm.strip().lower(), typed(radius))

    @classmethod
    def parse_all(cls, specs: Any) -> tuple[Epsilon, ...]:
        single = isinstance(specs, str | float | int) or (
            isinstance(specs, tuple) and specs[:1] in (("l2",), ("linf",))
        )
        return tuple(map(cls.parse, [specs] if single else specs or ()))

    def __str__(self) -> str:
        return f"{self.norm}:{shortest_text(self.radius)}"

    def reach(self, scale: float) -> Reach:
        return Reach(2 if self.norm == "l2" else math.inf, 2 * self.radius * typed(scale))

    def summary(self) -> Json:
        return {"norm": self.norm, "epsilon": float(self.radius)}


@dataclass(frozen=True)
class Settings:
    parts: frozenset[str] | None  # None for all that apply
    neighbors: int | str | None
    all_pairs: bool
    observer: Observer | None
    epsilons: tuple[Epsilon, ...]

    @classmethod
    def of(cls, only: Any, neighbors: Any, all_pairs: bool, observer: Any, epsilon: Any) -> Settings:
        parts = None
        if only is not None:
            given = [only] if isinstance(only, str) else only
            parts = frozenset(part.strip().lower() for item in given for part in str(item).split(","))
            if not parts or not parts <= set(PARTS):
                raise InputError(
                    f"--only takes some of {listing(PARTS)}, not {listing(sorted(parts - set(PARTS))) or 'nothing'}."
                )
        if neighbors not in (None, "all"):
            neighbors = whole_number(neighbors, "--neighbors, unless it is 'all',")
        observer = None if observer is None else Observer.parse(observer)
        return cls(parts, neighbors, bool(all_pairs), observer, Epsilon.parse_all(epsilon))

    def applied_to(self, data: Dataset) -> Settings:
        """With the defaults filled in, and the parts that others rest on."""
        parts = set(self.parts or PARTS)
        if "perception" in parts and not data._is_picture:
            if self.parts is not None or self.observer is not None:
                raise InputError(
                    "The perceptual part needs images with values in [0, 1]. For flat rows or other ranges, "
                    "use --shape and --scale."
                )
            parts.remove("perception")
        parts |= {needed for part, needed in (("labels", "hull"), ("ceiling", "linf")) if part in parts}
        observer = self.observer or (Observer.weber() if data._is_picture else None)
        if observer is not None and observer.lattice and (data._values.dtype != "uint8" or 255 % data._scale):
            raise InputError(f"The observer {observer.name} is on the 8-bit lattice, and needs 8-bit images.")
        return Settings(
            frozenset(parts), self.neighbors or data._values.shape[1], self.all_pairs, observer, self.epsilons
        )

    def __contains__(self, part: str) -> bool:
        return part in (self.parts or ())

    def k(self, samples: int) -> int:
        """The hulls' k for the search; 0 for none."""
        return 0 if "hull" not in self else min(self.neighbors, samples) if isinstance(self.neighbors, int) else samples

    def record(self) -> Json:
        observer = self.observer
        own = observer is not None and not observer._built_in
        return {
            "parts": [part for part in PARTS if part in self],
            "neighbors": self.neighbors,
            "all_pairs": self.all_pairs,
            "observer": observer and observer.name,
            "observer_table": hashlib.sha256(observer._table.data).hexdigest() if observer and own else None,
            "epsilons": [str(epsilon) for epsilon in self.epsilons],
        }
