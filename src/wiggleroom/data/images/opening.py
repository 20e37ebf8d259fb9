"""Which files count as images, and how Pillow is allowed to open them."""

from __future__ import annotations

import io
from pathlib import Path

from PIL import Image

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


def open_image(source: Path | bytes | Image.Image) -> Image.Image:
    """An image that is ours to change and to close. `Image.init()` must have been called."""
    if isinstance(source, Image.Image):
        return source.copy()
    formats = [name for name in _SUFFIXES_OF if name in Image.OPEN]
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=formats)
