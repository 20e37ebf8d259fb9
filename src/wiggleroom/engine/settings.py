"""The options that say what to measure, checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom._core.exact import typed
from wiggleroom.options.commands import AuditOptions
from wiggleroom.perception.observer import Observer
from wiggleroom.results.epsilon import Epsilon


@dataclass(frozen=True)
class Settings:
    only: frozenset[str] | None  # None for every part that applies
    neighbors: int | str | None
    all_pairs: bool
    observer: Observer | None
    epsilons: tuple[Epsilon, ...]
    probabilities: object  # as given, since they can be checked only against the data
    floor_samples: int | str | None
    softness: float | str | None

    @classmethod
    def of(cls, options: AuditOptions) -> Settings:
        only = None
        if options.only is not None:
            given = [options.only] if isinstance(options.only, str) else options.only
            only = frozenset(name.strip().lower() for item in given for name in str(item).split(","))
        neighbors = options.neighbors
        if neighbors not in (None, "all"):
            neighbors = whole_number(neighbors, "--neighbors, unless it is 'all',")
        observer = None if options.observer is None else Observer.parse(options.observer)  # type: ignore[arg-type]
        epsilons = Epsilon.parse_all(options.epsilon)
        samples = options.floor_samples
        if samples not in (None, "all"):
            samples = whole_number(samples, "--floor-samples, unless it is 'all',")
        softness = None if options.softness is None else parse_softness(options.softness)
        return cls(
            only, neighbors, bool(options.all_pairs), observer, epsilons, options.probabilities, samples, softness
        )


def parse_softness(given: object) -> float | Literal["auto"]:
    if given == "auto":
        return "auto"
    softness = float(typed(given, "The softness, unless it is 'auto',"))
    if softness < 0:
        raise InputError(f"The softness must not be negative, but is {given}.")
    return softness
