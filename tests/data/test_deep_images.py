import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import wiggleroom as wr
from wiggleroom.formats.images.decoding import decode
from wiggleroom.options.reading import ReadingOptions

DEEP = np.random.default_rng(0).integers(0, 65536, (6, 8, 3)).astype(np.uint16)
GREY = DEEP[..., :1]
BYTES = (DEEP >> 8).astype(np.uint8)


def decoded(source):
    return decode(source, "image", ReadingOptions())


def as_shown(pixels, orientation):
    """Pillow's own turning, of an image that holds each pixel's position."""
    positions = Image.fromarray(np.arange(48, dtype=np.uint8).reshape(6, 8))
    positions.getexif()[274] = orientation
    return pixels.reshape(48, -1)[np.asarray(ImageOps.exif_transpose(positions))]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("stored", "options", "pixels"),
    [
        (BYTES[..., 0], {}, BYTES[..., :1]),
        (DEEP[..., 0], {}, GREY),
        (np.dstack([BYTES, np.full((6, 8), 255, np.uint8)]), {"photometric": "rgb"}, BYTES),
        (DEEP, {"photometric": "rgb"}, DEEP),
        (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, DEEP),
    ],
)
def test_tiff_orientations(stored, options, pixels, orientation, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, extratags=[(274, "H", 1, orientation)], **options)
    with Image.open(path) as opened:
        for source in (path, path.read_bytes(), opened):
            np.testing.assert_array_equal(decoded(source).pixels, as_shown(pixels, orientation))


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_planes_and_white_at_zero(byteorder, compression, tmp_path):
    path = tmp_path / "a.tif"
    options = {"byteorder": byteorder, "compression": compression}
    tifffile.imwrite(path, DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", **options)
    np.testing.assert_array_equal(decoded(path).pixels, DEEP)
    tifffile.imwrite(path, DEEP[..., 0], photometric="miniswhite", **options)
    np.testing.assert_array_equal(decoded(path).pixels, 65535 - GREY)


@pytest.mark.parametrize(("alpha", "red"), [("unassalpha", 65535), ("assocalpha", 13107)])
def test_transparent_planes_lie_over_white(alpha, red, tmp_path):
    planes = np.tile(np.array([red, 0, 0, 13107], np.uint16)[:, None, None], (1, 6, 8))
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", extrasamples=[alpha])
    assert decoded(tmp_path / "a.tif").pixels[0, 0].tolist() == [65535, 52428, 52428]


def test_the_pixel_limit_holds_for_tifffile(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., 0], photometric="miniswhite", byteorder=">")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[name].overwrite(60000)
    with pytest.raises(wr.InputError, match="claims more than the limit"):
        decoded(tmp_path / "a.tif")


@pytest.mark.parametrize("white", [65535, 4095, 1000])
@pytest.mark.parametrize(("kind", "pixels"), [("P6", DEEP), ("P5", GREY), ("P3", DEEP), ("P2", GREY)])
def test_deep_ppm(kind, pixels, white):
    values = pixels.astype(int) % (white + 1)
    body = values.astype(">u2").tobytes() if kind in ("P5", "P6") else " ".join(map(str, values.ravel())).encode()
    content = f"{kind}\n# a comment\n8 6\n{white}\n".encode() + body
    np.testing.assert_allclose(decoded(content).pixels, values / white * 65535, atol=0.501, rtol=0)
    assert "damaged" in decoded(content[:-20]).problem


@pytest.mark.parametrize("kind", [np.int16, np.int32])
def test_signed_images_are_read_alike(kind, tmp_path):
    values = np.random.default_rng(0).integers(0, 3000, (4, 6, 8)).astype(kind)
    values[1] -= 1024
    for row, label in enumerate("aabb"):
        (tmp_path / label).mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / label / f"{row}.tif", values[row])
    np.testing.assert_array_equal(wr.load(tmp_path).x, values)
    np.testing.assert_array_equal(wr.load(tmp_path, exclude=1).x, values[[0, 2, 3]])
