"""What every encoder offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from PIL import Image

from wiggleroom._core.types import Array

Sample: TypeAlias = Image.Image | str


class Encoded(NamedTuple):
    vectors: Array  # of any length
    long: Sequence[int] = ()  # the places in the batch of texts that were read in several windows


class Encoder(Protocol):
    model: str
    revision: str | None  # None for one that cannot be told from others, and so is not cached
    preprocessing: str
    cache_format: int  # Raise it when the same revision and preprocessing would give other vectors.
    may_change: bool  # whether it can give other vectors under the same revision

    def encode(self, batch: Sequence[Sample]) -> Encoded: ...
