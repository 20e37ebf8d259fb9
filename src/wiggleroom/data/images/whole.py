"""All that an image holds, for telling whether two are the same: also what the features leave out of it."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from wiggleroom._core.types import Array
from wiggleroom.data.features.shared import WHITE
from wiggleroom.data.images.decoding import decode
from wiggleroom.data.images.opening import open_image
from wiggleroom.data.inputs import ImageSource
from wiggleroom.options.reading import ReadingOptions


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
