"""Which files count as images, and their pixels as a viewer shows them, at their full depth."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, TiffImagePlugin

from wiggleroom._core.types import Array

_SUFFIXES_OF = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "JPEG2000": (".jp2",),
    "AVIF": (".avif",),
}
SUFFIXES = frozenset[str]().union(*_SUFFIXES_OF.values())
FIRST_FRAME = "Only the first frame is read"
TURNED = "Turned upright, as the EXIF data says"
_OPPOSITE_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def open_file(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


@contextmanager
def open_image(source: Path | bytes | Image.Image) -> Iterator[Image.Image]:
    """An image that is ours to change."""
    if isinstance(source, Image.Image):
        with source.copy() as image:
            image.format = source.format
            yield image
        return
    Image.init()
    formats = [name for name in _SUFFIXES_OF if name in Image.OPEN]
    # Given a path, Pillow maps the file, and then scrambles a TIFF that is stored on its side.
    with open_file(source) as file, Image.open(file, formats=formats) as image:
        yield image


def pixels_of(image: Image.Image, source: Path | bytes | Image.Image, notes: list[str]) -> Array:
    """An array of the shape (height, width, 1 or 3). Each conversion is added to `notes`."""
    raw_mode = _raw_mode(image)
    if getattr(image, "n_frames", 1) > 1:
        notes.append(FIRST_FRAME)
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        notes.append(TURNED)
    transparent_level = image.info.get("transparency")
    ImageOps.exif_transpose(image, in_place=True)

    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_grey(image, raw_mode, transparent_level, notes)
    if re.search(r"RGBA?;16[BLN]", raw_mode) and not has_deep_planes(image):
        pixels = np.asarray(image).astype(np.uint16) << 8 | _low_bytes(source)
    else:
        if ";16" in raw_mode and "BGR" not in raw_mode:
            notes.append("Read at 8 of their 16 bits, the most that Pillow gives in this mode")
        pixels = np.atleast_3d(np.asarray(_in_plain_mode(image, notes)))
    has_alpha = pixels.shape[2] not in (1, 3)
    return over_white(pixels, notes) if has_alpha else pixels


def has_deep_planes(image: Image.Image) -> bool:
    """Whether it is a 16-bit TIFF that holds one channel after the other."""
    is_planar = _deep_tiff_tag(image, TiffImagePlugin.PLANAR_CONFIGURATION) == 2
    return is_planar and len(image.getbands()) > 1


def _has_deep_white_at_zero(image: Image.Image) -> bool:
    """Pillow inverts such a TIFF at 8 bits, but not at 16."""
    return _deep_tiff_tag(image, TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0


def _deep_tiff_tag(image: Image.Image, tag: int) -> object:
    if isinstance(image, TiffImagePlugin.TiffImageFile) and 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()):
        return image.tag_v2.get(tag)
    return None


def _raw_mode(image: Image.Image) -> str:
    """Text that names the file's own layout, such as RGB;16B. Pillow forgets it once the pixels are loaded."""
    tiles = getattr(image, "tile", None)
    return str(tiles[0].args) if tiles else ""


def _deep_grey(image: Image.Image, raw_mode: str, transparent_level: object, notes: list[str]) -> Array:
    """The type of the image decides its scale, never its values, so that all images of a set are read alike."""
    pixels = np.asarray(image)[..., None]
    if image.mode == "F":
        return pixels.astype(np.float32)
    if image.mode == "I" and image.format not in ("PNG", "PPM"):  # These two hold 16 unsigned bits at most.
        notes.append("Signed and 32-bit integers are read as they are, with no scaling")
        return pixels.astype(np.float32)
    if _has_deep_white_at_zero(image):
        pixels = 65535 - pixels
    if "I;12" in raw_mode:
        pixels = np.rint(pixels * (65535 / 4095))
    return np.where(pixels == transparent_level, 65535, pixels).astype(np.uint16)


def _low_bytes(source: Path | bytes | Image.Image) -> Array:
    """Pillow keeps the high byte of 16-bit colour. Told the opposite byte order, it keeps the low one."""
    with open_image(source) as image:
        assert isinstance(image, ImageFile.ImageFile)  # Only a file has a raw mode.
        image.tile = [tile._replace(args=_in_opposite_order(tile.args)) for tile in image.tile]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)


def _in_opposite_order(arguments: str | tuple[object, ...] | None) -> str | tuple[object, ...]:
    """A decoder's arguments are its raw mode, or begin with it."""
    if isinstance(arguments, tuple):
        return (_in_opposite_order(str(arguments[0])), *arguments[1:])
    raw_mode = str(arguments)
    return raw_mode[:-1] + _OPPOSITE_BYTE_ORDER[raw_mode[-1]]


def _in_plain_mode(image: Image.Image, notes: list[str]) -> Image.Image:
    """The image in one of the modes L, LA, RGB and RGBA."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    if image.mode == mode:
        return image
    if image.mode not in ("1", "L", "RGB"):
        before = "a palette" if image.mode.startswith("P") else image.mode
        notes.append(f"Converted from {before} to {mode[:3]}")
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        converted = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
        assert converted is not None  # It is None only when converted in place.
        return converted
    return image.convert(mode)


def over_white(pixels: Array, notes: list[str]) -> Array:
    white = np.iinfo(pixels.dtype).max
    colour = pixels[..., :-1]
    alpha = pixels[..., -1:]
    if (alpha == white).all():
        return colour
    notes.append("Transparency is laid over white")
    blended = white - (white - colour) * (alpha / white)
    return np.asarray(np.rint(blended).astype(pixels.dtype))
