"""What every encoder offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from PIL import Image

from wiggleroom._core.types import Array

Sample: TypeAlias = Image.Image | str


class Encoded(NamedTuple):
    vectors: Array  # of any length
    cut_short: Sequence[int] = ()  # the places in the batch of texts that were too long


class Encoder(Protocol):
    model: str
    revision: str | None  # None for one that cannot be told from others, and so is not cached
    preprocessing: str

    def encode(self, batch: Sequence[Sample]) -> Encoded: ...
