"""What several of the steps need."""

from __future__ import annotations

from collections.abc import Iterator

from wiggleroom._core.errors import listing
from wiggleroom._core.types import Array

WHITE = {"uint8": 255.0, "uint16": 65535.0}  # the brightest level of each type of pixel
_CHUNK_VALUES = 1 << 20


def chunks(x: Array) -> Iterator[Array]:
    """A few samples at a time, so that temporary arrays stay small."""
    step = max(1, _CHUNK_VALUES // max(1, x[0].size))
    for start in range(0, len(x), step):
        yield x[start : start + step]


def column_listing(features: Array, feature_names: list[str]) -> str:
    """Some features for a message: by the names of their columns, or else by number."""
    if not feature_names:
        return listing(features, 5)
    return listing(dict.fromkeys(repr(feature_names[feature]) for feature in features), 5)
