"""What validation asks of whoever embeds photos or texts. The encoders themselves are in a package above this one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Array
from wiggleroom.data.inputs import Photos, Texts
from wiggleroom.data.provenance import Embedding
from wiggleroom.options.reading import ReadingOptions

_ROUNDING = 0.01  # How far a vector may move with the batch, the device or half precision.


@dataclass(frozen=True, eq=False)
class Request:
    """`rows`, `digests` and `ids` have one entry for each sample to embed."""

    inputs: Photos | Texts
    rows: Sequence[int]
    digests: Sequence[str]
    ids: Sequence[str]
    options: ReadingOptions
    progress: Progress
    threads: int
    fitted: Embedding | None = None  # for held-out data: how the training set was embedded


@dataclass(frozen=True, eq=False)
class Vectors:
    """`values` and `miniatures` leave out the samples that have `problems`."""

    values: Array  # float32, each of length 1
    embedding: Embedding | None
    miniatures: Array | None = None
    problems: dict[int, str] = field(default_factory=dict)  # by row
    notes: tuple[str, ...] = ()


Embedder: TypeAlias = Callable[[Request], Vectors]


def are_alike(vectors: Array, others: Array) -> bool:
    """Whether one encoder can have given both."""
    return vectors.shape == others.shape and bool((np.linalg.norm(vectors - others, axis=-1) <= _ROUNDING).all())


def inputs_only(request: Request) -> Vectors:
    """For those who want the inputs and their digests, and have no use for features: it needs no model."""
    return Vectors(np.ones((len(request.rows), 1), np.float32), None)
