"""Decodes images as a viewer shows them, at their full depth."""

from __future__ import annotations

import io
import re
import sys
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from wiggleroom._core.errors import InputError, counted, listing
from wiggleroom._core.types import Array
from wiggleroom.data.images.resizing import resize_note, resized
from wiggleroom.data.raw import MOST_PIXELS, check_size
from wiggleroom.data.reading import Reading

SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jfif",
        ".png",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".ppm",
        ".pgm",
        ".pbm",
        ".pnm",
        ".jp2",
        ".avif",
    ]
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_ORIENTATION = 0x0112
_BATCH = 64


class _Decoded(NamedTuple):
    pixels: Array | None = None  # (height, width, 1 or 3)
    size: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    problem: str = ""


def decode_all(sources: list[Any], ids: list[str], reading: Reading) -> tuple[Array, dict[int, str]]:
    """The readable images in one array, and what is wrong with each of the others."""
    Image.init()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of large images and odd metadata; we judge both ourselves.
        tries = (_decode(source, name, reading, None, len(sources)) for source, name in zip(sources, ids, strict=True))
        first = next((decoded for decoded in tries if decoded.pixels is not None), None)
        if first is None:
            raise InputError(f"None of the {counted(len(sources), 'image')} can be read.")

        def batch(start: int) -> list[_Decoded]:
            some = zip(sources[start : start + _BATCH], ids[start : start + _BATCH], strict=True)
            return [_decode(source, name, reading, first.size, 0) for source, name in some]

        results: list[_Decoded] = []
        pool = ThreadPoolExecutor(reading.threads)
        try:
            with reading.progress.bar("Reading images", len(sources)) as advance:
                for some in pool.map(batch, range(0, len(sources), _BATCH)):
                    results += some
                    advance(len(some))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    sizes = Counter(result.size for result in results if not result.problem)
    if len(sizes) > 1 and reading.options.image_size is None:
        example = {result.size: name for result, name in zip(results, ids, strict=True)}
        shown = (f"{h}x{w} ({count:,}, such as {example[h, w]})" for (h, w), count in sizes.most_common())
        raise InputError(f"The images differ in size: {listing(shown, 5)}. Resize them with --size N or --size HxW.")
    for note, count in Counter(note for result in results for note in result.notes).items():
        reading.notes.append(f"{note} ({counted(count, 'image')}).")
    problems = {number: result.problem for number, result in enumerate(results) if result.problem}
    return _stack([result.pixels for result in results if result.pixels is not None], reading), problems


def _stack(images: list[Array], reading: Reading) -> Array:
    kinds = {image.dtype.name for image in images}
    if "float32" in kinds and len(kinds) > 1:
        raise InputError("Floating-point images are mixed with 8- or 16-bit ones, so they have no common scale.")
    colour = any(image.shape[2] == 3 and (image != image[..., :1]).any() for image in images)
    grey = sum(image.shape[2] == 1 for image in images)
    if reading.fitted is not None and len(reading.fitted.shape) == 3:
        colour = True
    if colour and grey:
        reading.notes.append(f"Grey images are read as RGB, like the others ({counted(grey, 'image')}).")
    elif not colour and grey < len(images):
        reading.notes.append("Every image is grey in effect, so they are read as one channel.")
    shape = (*images[0].shape[:2], 3 if colour else 1)
    kind = np.result_type(*kinds)
    check_size(len(images), shape, kind.itemsize)
    out = np.empty((len(images), *shape), kind)
    for target, image in zip(out, images, strict=True):
        target[:] = image[..., : shape[2]]
        if image.dtype != kind:
            target *= 257
    if len(kinds) > 1:
        reading.notes.append("8-bit images are widened to 16 bits, like the others.")
    return out


def _open(source: Any) -> Any:
    if isinstance(source, Image.Image):
        return source.copy()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=formats)


def _decode(source: Any, name: str, reading: Reading, expected: tuple[int, ...] | None, count: int) -> _Decoded:
    """An image whose size is not the `expected` one is only measured. `count` such images must fit in memory."""
    if source is None or (isinstance(source, Path) and not source.is_file()):
        return _Decoded(problem="the image is missing")
    wanted = reading.options.image_size
    notes = list[str]()
    try:
        with _open(source) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if count:
                check_size(count, (*(wanted or image.size), min(len(image.getbands()), 3)), 1)
            if wanted is None and expected is not None and sorted(image.size) != sorted(expected):
                return _Decoded(size=image.size[::-1])
            pixels = _pixels(image, source, notes)
    except Image.DecompressionBombError:
        raise InputError(
            f"{name} claims more than the limit of {MOST_PIXELS:,} pixels. Shrink it, or leave it out with --exclude."
        ) from None
    except InputError:
        raise
    except UnidentifiedImageError:
        return _Decoded(problem="the file is empty or not an image")
    except Exception as error:  # Pillow's decoders raise many kinds.
        return _Decoded(problem=f"the image is damaged: {error}")
    size = pixels.shape[:2]
    if wanted is not None and size != wanted:
        pixels = resized(pixels, wanted, reading.options.fit)
        notes.append(resize_note(wanted, reading.options.fit))
    return _Decoded(pixels, size, tuple(notes))


def _pixels(image: Any, source: Any, notes: list[str]) -> Array:
    depth = str(image.tile[0].args) if getattr(image, "tile", None) else ""
    if getattr(image, "n_frames", 1) > 1:
        notes.append("Only the first frame is read")
    if image.getexif().get(_ORIENTATION, 1) != 1:
        notes.append("Turned upright, as the EXIF data says")
    key = image.info.get("transparency")
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)[..., None]
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
            return pixels.astype(np.float32)
        pixels = np.rint(pixels * (65535 / 4095)) if "I;12" in depth else pixels
        return np.where(pixels == key, 65535, pixels).astype(np.uint16)
    if re.search(r"RGBA?;16[BLN]", depth):
        pixels = np.asarray(image).astype(np.uint16) << 8 | _low_bytes(source)
    else:
        if ";16" in depth and "BGR" not in depth:
            notes.append("Read at 8 of their 16 bits, the most that Pillow gives in this mode")
        pixels = np.asarray(_plain(image, notes))
        pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.shape[2] in (1, 3):
        return pixels
    white = np.iinfo(pixels.dtype).max
    colour = pixels[..., :-1]
    if (pixels[..., -1] == white).all():
        return colour
    notes.append("Transparency is laid over white")
    return np.asarray(np.rint(white - (white - colour) * (pixels[..., -1:] / white)).astype(pixels.dtype))


def _plain(image: Any, notes: list[str]) -> Any:
    """The image in one of the modes L, LA, RGB and RGBA."""
    grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    if image.mode == mode:
        return image
    if image.mode not in ("1", "L", "RGB"):
        notes.append(f"Converted from {'a palette' if image.mode[0] == 'P' else image.mode} to {mode[:3]}")
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
    return image.convert(mode)


def _low_bytes(source: Any) -> Array:
    """Pillow keeps the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""
    opposite = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

    def swapped(args: Any) -> Any:
        return args[:-1] + opposite[args[-1]] if isinstance(args, str) else (swapped(args[0]), *args[1:])

    with _open(source) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)
