"""Decodes one image, or says what is wrong with it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.images.pictures import open_picture
from wiggleroom.data.images.resizing import resize_note, resized
from wiggleroom.data.inputs import ImageSource
from wiggleroom.data.raw import MOST_PIXELS, check_size
from wiggleroom.options.reading import ReadingOptions


@dataclass(frozen=True)
class Decoded:
    pixels: Array | None = None  # (height, width, 1 or 3)
    size: tuple[int, ...] = ()  # (height, width) before any resizing
    notes: tuple[str, ...] = ()
    problem: str = ""  # why it cannot be read


def decode(
    source: ImageSource,
    name: str,
    options: ReadingOptions,
    *,
    expected_size: tuple[int, ...] | None = None,
    room_for: int = 0,
) -> Decoded:
    """Decode and resize an image.

    Without --size, one that is not of the `expected_size` is only measured. `room_for` such images must fit in memory.
    """
    if source is None or (isinstance(source, Path) and not source.is_file()):
        return Decoded(problem="the image is missing")
    wanted_size = options.image_size
    notes: list[str] = []
    try:
        with open_picture(source) as picture:
            if math.prod(picture.size) > MOST_PIXELS:
                raise Image.DecompressionBombError
            if room_for:
                check_size(room_for, (*(wanted_size or picture.size), min(picture.channels, 3)), 1)
            # The sides are compared in either order, since the image may yet be turned upright.
            if wanted_size is None and expected_size is not None and sorted(picture.size) != sorted(expected_size):
                return Decoded(size=picture.size)
            pixels = picture.read(notes)
    except Image.DecompressionBombError:
        raise InputError(
            f"{name} claims more than the limit of {MOST_PIXELS:,} pixels. Shrink it, or leave it out with --exclude."
        ) from None
    except InputError:
        raise
    except MemoryError:
        raise InputError(
            f"The memory ran out while reading {name}. Free some, or leave it out with --exclude."
        ) from None
    except UnidentifiedImageError:
        return Decoded(problem="the file is empty or not an image")
    except Exception as error:  # Decoders raise many kinds.
        return Decoded(problem=f"the image is damaged: {error}")
    size = pixels.shape[:2]
    if wanted_size is not None and size != wanted_size:
        pixels = resized(pixels, wanted_size, options.fit)
        notes.append(resize_note(wanted_size, options.fit))
    return Decoded(pixels, size, tuple(notes))
