"""Finished runs, kept in the result folder so that an interrupted study carries on."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from wiggleroom._core.files import replacing
from wiggleroom._core.pytorch import torch
from wiggleroom._core.records import Record, to_json
from wiggleroom._core.types import Array
from wiggleroom._core.version import VERSION
from wiggleroom.data.labelled import LabelledData
from wiggleroom.perception.observer import Observer, tabulated
from wiggleroom.results.result import Result
from wiggleroom.results.store import Store
from wiggleroom.robustness.hull import Hull
from wiggleroom.robustness.perception import observer_of

Numbers = TypeVar("Numbers", bound=Record)
Weights: TypeAlias = Mapping[str, "torch.Tensor"]  # a state dict

_METHOD = 2  # Raise it when the same key would give another run, so that no pair mixes two methods.


@dataclass(frozen=True)
class Run(Generic[Numbers]):
    numbers: Numbers
    weights: Mapping[str, Weights] = field(default_factory=dict)  # of the networks that it trained, by name


class FinishedRuns:
    """A run is found again by a key, which holds all else that decides it. A result with no folder keeps none."""

    def __init__(self, result: Result, held_out: LabelledData, network_signature: str) -> None:
        self._store = None if result.folder is None else Store(result.folder)
        self._common_key = [
            VERSION,
            _METHOD,
            result.data.fingerprint,
            held_out.fingerprint,
            result[Hull].neighbors,
            _observer_key(observer_of(result)),
            network_signature,
        ]

    def find(self, key: object, kind: type[Numbers]) -> Run[Numbers] | None:
        path = self._path(key)
        if path is None or not path.is_file():
            return None
        stored = torch.load(path, map_location="cpu", weights_only=True)
        return Run(kind.model_validate(json.loads(stored["numbers"])), stored["weights"])

    def keep(self, key: object, run: Run[Numbers]) -> None:
        if path := self._path(key):
            with replacing(path) as scratch:
                torch.save({"numbers": to_json(run.numbers), "weights": run.weights}, scratch)

    def _path(self, key: object) -> Path | None:
        if self._store is None:
            return None
        name = hashlib.sha256(to_json([self._common_key, key]).encode()).hexdigest()[:24]
        return self._store.scratch(".studies") / f"{name}.pt"


def digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def _observer_key(observer: Observer | None) -> object:
    if observer is None:
        return None
    table = tabulated(observer)
    return [observer.name, observer.lattice, None if table is None else digest(table)]
