"""PPM and PGM files with more than 8 bits. Pillow parses their header, but keeps only 8 bits of colour."""

from __future__ import annotations

import math
import re

import numpy as np
from PIL import ImageFile

from wiggleroom._core.types import Array


def is_deep(image: ImageFile.ImageFile) -> bool:
    return image.format == "PPM" and image.mode in ("I", "RGB") and _white(image) > 255


def pixels_of(image: ImageFile.ImageFile) -> Array:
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
