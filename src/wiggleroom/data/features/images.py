"""Many images as one array, of one size, depth and number of channels."""

from __future__ import annotations

import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array
from wiggleroom.data.reading import Reading
from wiggleroom.formats.images.decoding import Decoded, decode
from wiggleroom.formats.limits import check_size
from wiggleroom.formats.reading import ImageSource

_BATCH = 64


def decode_all(sources: list[ImageSource], ids: list[str], reading: Reading) -> tuple[Array, Array, dict[int, str]]:
    """The readable images in one array, their qualities, and what is wrong with each other one, by its position."""
    Image.init()
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of large images and odd metadata; we judge both.
        size = _size_of_first(sources, ids, reading)
        images = _decode_in_threads(sources, ids, size, reading)
    if reading.options.size is None:
        _refuse_mixed_sizes(images, ids)
    conversions = Counter(note for image in images for note in image.notes)
    for note, count in conversions.items():
        reading.note("converted images", f"{note} ({counted(count, 'image')}).")
    problems = {position: image.problem for position, image in enumerate(images) if image.problem}
    readable = [image.pixels for image in images if image.pixels is not None]
    qualities = np.array([image.quality for image in images if image.pixels is not None])
    return _stacked(readable, reading), qualities, problems


def _size_of_first(sources: list[ImageSource], ids: list[str], reading: Reading) -> tuple[int, ...]:
    """The first readable image also shows whether all of them can fit in memory."""
    for source, name in zip(sources, ids, strict=True):
        image = decode(source, name, reading.options, room_for=len(sources))
        if image.pixels is not None:
            return image.size
    raise InputError(f"None of the {counted(len(sources), 'image')} can be read.")


def _decode_in_threads(
    sources: list[ImageSource], ids: list[str], size: tuple[int, ...], reading: Reading
) -> list[Decoded]:
    def decode_batch(start: int) -> list[Decoded]:
        positions = range(start, min(start + _BATCH, len(sources)))
        return [decode(sources[at], ids[at], reading.options, expected_size=size, measured=True) for at in positions]

    images: list[Decoded] = []
    pool = ThreadPoolExecutor(reading.threads)
    try:
        with reading.progress.bar("Reading images", len(sources)) as advance:
            for batch in pool.map(decode_batch, range(0, len(sources), _BATCH)):
                images += batch
                advance(len(batch))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return images


def _refuse_mixed_sizes(images: list[Decoded], ids: list[str]) -> None:
    sizes = Counter(image.size for image in images if not image.problem)
    if len(sizes) <= 1:
        return
    example = {image.size: name for image, name in zip(images, ids, strict=True)}
    found = [f"{size[0]}x{size[1]} ({count:,}, such as {example[size]})" for size, count in sizes.most_common()]
    raise InputError(
        f"The images differ in size: {listing(found, 5)}. Resize them with --size N or --size HxW. "
        "To find wrong labels, use --embed auto, which takes any size."
    )


def _stacked(images: list[Array], reading: Reading) -> Array:
    types = {image.dtype.name for image in images}
    if "float32" in types and len(types) > 1:
        raise InputError(
            "Floating-point, signed or 32-bit images are mixed with unsigned 8- or 16-bit ones, so they have no "
            "common scale. Save them all in one type."
        )
    channels = _common_channels(images, reading)
    shape = (*images[0].shape[:2], channels)
    dtype = np.result_type(*types)
    check_size(len(images), shape, dtype.itemsize)
    out = np.empty((len(images), *shape), dtype)
    for target, image in zip(out, images, strict=True):
        target[:] = image[..., :channels]
        if image.dtype != dtype:
            target *= 257  # 255 becomes 65535.
    if len(types) > 1:
        reading.note("widened images", "8-bit images are widened to 16 bits, like the others.")
    return out


def _common_channels(images: list[Array], reading: Reading) -> int:
    training_set_has_colour = reading.fitted is not None and len(reading.fitted.shape) == 3
    grey = sum(image.shape[2] == 1 for image in images)
    if training_set_has_colour or any(map(_has_colour, images)):
        if grey:
            reading.note("grey as rgb", f"Grey images are read as RGB, like the others ({counted(grey, 'image')}).")
        return 3
    if grey < len(images):
        reading.note("rgb as grey", "Every image is grey in effect, so they are read as one channel.")
    return 1


def _has_colour(image: Array) -> bool:
    return image.shape[2] == 3 and bool((image != image[..., :1]).any())
