"""The inputs in batches of bounded size, ready for an encoder."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image

from wiggleroom._core.types import Array
from wiggleroom.data.embedder import Request
from wiggleroom.data.images.arrays import rgb_image
from wiggleroom.data.images.decoding import decode
from wiggleroom.data.inputs import Photos, Texts
from wiggleroom.embedding.cache import MINIATURE_SHAPE
from wiggleroom.embedding.encoder import Sample
from wiggleroom.options.reading import ReadingOptions

_MOST_PHOTOS = 16
_MOST_PIXELS = 20_000_000
_MOST_DECODERS = 8
_MOST_TEXTS = 64
_MOST_LETTERS = 16_000
_LETTERS_OF_OVERHEAD = 20


class Item(NamedTuple):
    position: int  # in the request
    sample: Sample = ""
    miniature: Array | None = None
    notes: tuple[str, ...] = ()
    problem: str = ""


def batches(request: Request, positions: list[int]) -> Iterator[list[Item]]:
    inputs = request.inputs
    if isinstance(inputs, Texts):
        items = [Item(position, inputs.texts[request.rows[position]]) for position in positions]
        # Texts of like length need little padding. The longest come first, so that the time left errs on the safe side.
        return _grouped(sorted(items, key=_size, reverse=True), _MOST_TEXTS, _MOST_LETTERS)
    return _grouped(_decoded(inputs, request, positions), _MOST_PHOTOS, _MOST_PIXELS)


def work_of(request: Request, position: int) -> int:
    """In proportion to the time that an input takes."""
    if not isinstance(request.inputs, Texts):
        return 1
    return len(request.inputs.texts[request.rows[position]]) + _LETTERS_OF_OVERHEAD


def _size(item: Item) -> int:
    return len(item.sample) if isinstance(item.sample, str) else item.sample.width * item.sample.height


def _grouped(items: Iterable[Item], most_items: int, most_size: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    for item in items:
        batch.append(item)
        if len(batch) == most_items or sum(map(_size, batch)) >= most_size:
            yield batch
            batch = []
    if batch:
        yield batch


def _decoded(photos: Photos, request: Request, positions: list[int]) -> Iterator[Item]:
    as_they_are = ReadingOptions()

    def item_at(position: int) -> Item:
        decoded = decode(photos.sources[request.rows[position]], request.ids[position], as_they_are)
        if decoded.pixels is None:
            return Item(position, problem=decoded.problem)
        image = rgb_image(decoded.pixels)
        miniature = image.resize(MINIATURE_SHAPE[:2], Image.Resampling.BICUBIC)
        return Item(position, image, np.asarray(miniature), decoded.notes)

    Image.init()
    step = min(request.threads, _MOST_DECODERS)
    with ThreadPoolExecutor(step) as pool:
        for start in range(0, len(positions), step):
            with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images and odd metadata.
                items = list(pool.map(item_at, positions[start : start + step]))
            yield from items
