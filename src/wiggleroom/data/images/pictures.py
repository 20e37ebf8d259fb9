"""Chooses the decoder for an image: Pillow, unless Pillow would misread it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import Image, ImageFile, UnidentifiedImageError

from wiggleroom._core.types import Array
from wiggleroom.data.images import netpbm, tiff
from wiggleroom.data.images.opening import open_file, open_image
from wiggleroom.data.images.pixels import has_deep_planes, pixels_of


@dataclass(frozen=True)
class Picture:
    """An image of which only the header has been read."""

    size: tuple[int, int]  # (height, width), perhaps yet to be turned upright
    channels: int
    read: Callable[[list[str]], Array]  # gives (height, width, 1 or 3), and adds each conversion to the notes


@contextmanager
def open_picture(source: Path | bytes | Image.Image) -> Iterator[Picture]:
    with ExitStack() as stack:
        yield _picture(file_behind(source), stack)


def _picture(source: Path | bytes | Image.Image, stack: ExitStack) -> Picture:
    try:
        image = stack.enter_context(open_image(source))
    except UnidentifiedImageError:
        if picture := _deep_tiff(source, stack):
            return picture
        raise
    if has_deep_planes(image) and (picture := _deep_tiff(source, stack)):
        return picture
    size = (image.height, image.width)
    channels = len(image.getbands())
    if isinstance(image, ImageFile.ImageFile) and netpbm.is_deep(image):
        return Picture(size, channels, lambda _: netpbm.pixels_of(image))
    return Picture(size, channels, partial(pixels_of, image, source))


def _deep_tiff(source: Path | bytes | Image.Image, stack: ExitStack) -> Picture | None:
    if isinstance(source, Image.Image):
        return None
    page = tiff.deep_page(stack.enter_context(open_file(source)))
    if page is None:
        return None
    return Picture((page.imagelength, page.imagewidth), page.samplesperpixel, partial(tiff.pixels_of, page))


def file_behind(source: Path | bytes | Image.Image) -> Path | bytes | Image.Image:
    """A TIFF or PPM that the caller has opened and not yet loaded is read from its file, as Pillow may misread it."""
    if not isinstance(source, ImageFile.ImageFile) or source.format not in ("TIFF", "PPM"):
        return source
    path = Path(os.fsdecode(source.filename or ""))
    return path if source.tile and source.tell() == 0 and path.is_file() else source
