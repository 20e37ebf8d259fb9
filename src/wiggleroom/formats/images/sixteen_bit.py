"""16-bit images that Pillow misreads: TIFF through tifffile, and PPM, of whose colour it keeps only 8 bits."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from PIL import Image, ImageFile

from wiggleroom._core.types import Array
from wiggleroom.formats.images.pixels import FIRST_FRAME, TURNED, over_white
from wiggleroom.formats.limits import MOST_PIXELS

if TYPE_CHECKING:
    from tifffile import TiffPage

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO = 0
_COLOURS = {_WHITE_IS_ZERO: 1, 1: 1, 2: 3}  # how many channels each photometric interpretation has
_PREMULTIPLIED_ALPHA = 1
_PLAIN_ALPHA = 2


def deep_tiff_page(file: BinaryIO) -> TiffPage | None:
    """The first page, if the file is a TIFF of unsigned 16-bit grey or RGB that tifffile can unpack."""
    if file.read(4) not in _SIGNATURES:
        return None
    import tifffile

    file.seek(0)
    page = tifffile.TiffFile(file).pages.first
    colours = _COLOURS.get(page.photometric)
    if colours is None or page.samplesperpixel - colours not in (0, 1) or page.imagedepth != 1:
        return None
    if page.dtype != np.uint16 or page.bitspersample != 16 or page.compression not in tifffile.TIFF.DECOMPRESSORS:
        return None
    if math.prod((page.tiledepth, page.tilelength, page.tilewidth)) > MOST_PIXELS:
        raise Image.DecompressionBombError
    return page


def tiff_pixels(page: TiffPage, notes: list[str]) -> Array:
    """An array of the shape (height, width, 1 or 3). Each conversion is added to `notes`."""
    if len(page.parent.pages) > 1:
        notes.append(FIRST_FRAME)
    stored = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, interleaved channels)
    pixels = np.concatenate(list(stored[:, 0]), axis=2)
    colours = _COLOURS[page.photometric]
    colour = pixels[..., :colours]
    alpha = pixels[..., colours:]
    if page.photometric == _WHITE_IS_ZERO:
        colour = 65535 - colour
    if alpha.size and _PREMULTIPLIED_ALPHA in page.extrasamples:
        colour = np.rint(colour * (65535 / np.maximum(alpha, 1))).clip(0, 65535).astype(np.uint16)
    if alpha.size and {_PREMULTIPLIED_ALPHA, _PLAIN_ALPHA} & set(page.extrasamples):
        colour = over_white(np.concatenate([colour, alpha], axis=2), notes)
    return _upright(colour, int(page.tags.valueof("Orientation", 1)), notes)


def _upright(pixels: Array, orientation: int, notes: list[str]) -> Array:
    if orientation not in range(2, 9):
        return pixels
    notes.append(TURNED)
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def is_deep_netpbm(image: ImageFile.ImageFile) -> bool:
    return image.format == "PPM" and image.mode in ("I", "RGB") and _white(image) > 255


def netpbm_pixels(image: ImageFile.ImageFile) -> Array:
    """An array of the shape (height, width, 1 or 3), in which white is 65535."""
    shape = (image.height, image.width, len(image.getbands()))
    count = math.prod(shape)
    tile = image.tile[0]
    assert image.fp is not None
    image.fp.seek(tile.offset)
    if tile.codec_name == "ppm_plain":
        words = re.sub(rb"#[^\r\n]*", b"", image.fp.read()).split()[:count]
        values = np.fromiter(map(int, words), np.int64)
    else:
        values = np.frombuffer(image.fp.read(2 * count), ">u2")
    white = _white(image)
    if len(values) < count:
        raise ValueError("the file is cut short")
    if values.min() < 0 or values.max() > white:
        raise ValueError(f"it holds values outside 0 to {white}, the range that it declares")
    return np.asarray(np.rint(values * (65535 / white)).astype(np.uint16).reshape(shape))


def _white(image: ImageFile.ImageFile) -> int:
    """The header's maxval. It is 0 for a file that Pillow copies as it stands, and so reads rightly."""
    tile = image.tile[0]
    return int(tile.args[-1]) if tile.codec_name != "raw" and isinstance(tile.args, tuple) else 0
