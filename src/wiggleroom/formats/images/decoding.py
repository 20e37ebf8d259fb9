"""Decodes one image, or says what is wrong with it. The decoder is Pillow, unless Pillow would misread it."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.formats.images.arrays import WHITE, resize_note, resized
from wiggleroom.formats.images.pixels import has_deep_planes, open_file, open_image, pixels_of
from wiggleroom.formats.images.quality import Quality, quality_of
from wiggleroom.formats.images.sixteen_bit import deep_tiff_page, is_deep_netpbm, netpbm_pixels, tiff_pixels
from wiggleroom.formats.limits import MOST_PIXELS, check_size
from wiggleroom.formats.reading import ImageSource
from wiggleroom.options.reading import ReadingOptions


@dataclass(frozen=True)
class Decoded:
    pixels: Array | None = None  # (height, width, 1 or 3)
    size: tuple[int, ...] = ()  # (height, width) before any resizing
    notes: tuple[str, ...] = ()
    problem: str = ""  # why it cannot be read
    quality: Quality | None = None  # before any resizing, if it is to be `measured`


def decode(
    source: ImageSource,
    name: str,
    options: ReadingOptions,
    *,
    expected_size: tuple[int, ...] | None = None,
    room_for: int = 0,
    measured: bool = False,
) -> Decoded:
    """Decode and resize an image.

    Without --size, one that is not of the `expected_size` is only measured. `room_for` such images must fit in memory.
    """
    if source is None or (isinstance(source, Path) and not source.is_file()):
        return Decoded(problem="the image is missing")
    wanted_size = options.image_size
    notes: list[str] = []
    try:
        with _open_picture(source) as picture:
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
    quality = quality_of(pixels) if measured else None
    if wanted_size is not None and size != wanted_size:
        pixels = resized(pixels, wanted_size, options.fit)
        notes.append(resize_note(wanted_size, options.fit))
    return Decoded(pixels, size, tuple(notes), quality=quality)


@dataclass(frozen=True)
class Picture:
    """An image of which only the header has been read."""

    size: tuple[int, int]  # (height, width), perhaps yet to be turned upright
    channels: int
    read: Callable[[list[str]], Array]  # gives (height, width, 1 or 3), and adds each conversion to the notes


@contextmanager
def _open_picture(source: Path | bytes | Image.Image) -> Iterator[Picture]:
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
    if isinstance(image, ImageFile.ImageFile) and is_deep_netpbm(image):
        return Picture(size, channels, lambda _: netpbm_pixels(image))
    return Picture(size, channels, partial(pixels_of, image, source))


def _deep_tiff(source: Path | bytes | Image.Image, stack: ExitStack) -> Picture | None:
    if isinstance(source, Image.Image):
        return None
    page = deep_tiff_page(stack.enter_context(open_file(source)))
    if page is None:
        return None
    return Picture((page.imagelength, page.imagewidth), page.samplesperpixel, partial(tiff_pixels, page))


def file_behind(source: Path | bytes | Image.Image) -> Path | bytes | Image.Image:
    """A TIFF or PPM that the caller has opened and not yet loaded is read from its file, as Pillow may misread it."""
    if not isinstance(source, ImageFile.ImageFile) or source.format not in ("TIFF", "PPM"):
        return source
    path = Path(os.fsdecode(source.filename or ""))
    return path if source.tile and source.tell() == 0 and path.is_file() else source


class WholeImage(NamedTuple):
    pixels: Array  # (height, width, channels) of the first frame, at its own size and laid over white
    opacity: Array | None = None  # (height, width) bytes, if any pixel is transparent
    further_frames: bytes = b""  # their digest

    def digest(self) -> bytes:
        """The same for the same image in any format."""
        is_grey = (self.pixels == self.pixels[..., :1]).all()
        pixels = self.pixels[..., :1] if is_grey else self.pixels
        digest = hashlib.sha256(repr((pixels.shape, pixels.dtype.name, self.further_frames)).encode())
        for array in (pixels, self.opacity):
            digest.update(b"" if array is None else array.tobytes())
        return digest.digest()

    def grey(self, *, showing_transparency: bool = False) -> Array:
        """What is white on a transparent ground shows only if that ground is made grey."""
        channels = self.pixels.shape[2]
        grey = np.einsum("ijk->ij", self.pixels, dtype=np.float32, casting="unsafe") / channels
        if showing_transparency and self.opacity is not None:
            grey -= WHITE.get(self.pixels.dtype.name, 1.0) / 2 * (1 - self.opacity / np.float32(255))
        return np.asarray(grey)


def whole_image(source: ImageSource) -> WholeImage | None:
    """None if it cannot be read."""
    pixels = decode(source, "An image", ReadingOptions()).pixels
    if source is None or pixels is None:
        return None
    try:
        with open_image(source) as image:
            return WholeImage(pixels, _opacity(image), _further_frames(image))
    except UnidentifiedImageError:  # A deep TIFF that only tifffile reads.
        return WholeImage(pixels)
    except (OSError, ValueError, EOFError):
        return None


def _opacity(image: Image.Image) -> Array | None:
    if not image.has_transparency_data:
        return None
    opacity = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
    return opacity if opacity.min() < 255 else None


def _further_frames(image: Image.Image) -> bytes:
    if getattr(image, "n_frames", 1) == 1 or image.format == "MPO":  # A camera's second frame is a preview.
        return b""
    digest = hashlib.sha256()
    for frame in ImageSequence.Iterator(image):
        digest.update((frame.convert("RGBA") if frame.mode == "P" else frame).tobytes())
    return digest.digest()
