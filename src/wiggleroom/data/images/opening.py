"""Which files count as images, and how Pillow is allowed to open them."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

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
