import numpy as np
import pytest
from PIL import Image

import wiggleroom as wr
from tests.data import formats

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 3), np.uint8)


@pytest.fixture
def root(tmp_path):
    return formats.class_folders(tmp_path / "photos", PIXELS, "aabb")


def last(root, **options):
    return wr.load(root, **options).x[-1]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_grey_keeps_its_depth(root, suffix):
    deep = np.random.default_rng(1).integers(256, 65536, (6, 8)).astype(np.uint16)
    Image.fromarray(deep).save(root / "b" / f"z.{suffix}")
    data = wr.load(root)
    np.testing.assert_array_equal(data.x[-1], np.dstack([deep / 65535] * 3))
    np.testing.assert_array_equal(data.x[:4], PIXELS / 255)
    assert any("Grey images are read as RGB" in note for note in data.notes)


def test_sixteen_bit_colour_keeps_its_depth(root):
    deep = np.random.default_rng(1).integers(0, 65536, (6, 8, 3)).astype(">u2")
    (root / "b" / "z.png").write_bytes(formats.raw_png(8, 6, 16, 2, [row.tobytes() for row in deep]))
    np.testing.assert_array_equal(last(root), deep / 65535)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "shown"),
    [
        ("RGBA", (200, 0, 0, 0), "z.png", (255, 255, 255)),
        ("RGBA", (0, 0, 255, 51), "z.png", (204, 204, 255)),
        ("LA", (0, 51), "z.png", (204, 204, 204)),
        ("P", (9, 80, 200), "z.gif", (9, 80, 200)),
        ("CMYK", (255, 0, 0, 0), "z.tiff", (0, 255, 255)),
        ("1", 1, "z.bmp", (255, 255, 255)),
    ],
)
def test_modes_look_as_in_a_viewer(root, mode, colour, name, shown):
    Image.new(mode, (8, 6), colour).save(root / "b" / name)
    assert tuple(last(root)[0, 0] * 255) == shown


def test_exif_rotation(root):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS[0])).save(root / "b" / "z.png", exif=exif)
    np.testing.assert_array_equal(last(root), PIXELS[0] / 255)


def test_grey_in_effect_is_one_channel(tmp_path):
    assert wr.load(formats.class_folders(tmp_path, PIXELS[..., [0, 0, 0]], "aabb")).shape == (6, 8)


def test_mixed_sizes(root):
    wide = np.zeros((10, 30, 3), np.uint8)
    wide[:, 5:25] = (255, 0, 0)
    Image.fromarray(wide).save(root / "b" / "z.png")
    with pytest.raises(wr.InputError, match=r"6x8 \(4.*10x30 \(1, such as b/z.png\).*--size"):
        wr.load(root)
    assert (last(root, size=6)[..., 0] == 1).all()
    assert not last(root, size=6, fit="pad")[0].any() and last(root, size="6x9", fit="stretch")[0, 0, 0] < 0.2
    assert wr.load(root, exclude=4).shape == (6, 8, 3)
    np.testing.assert_array_equal(wr.load(root, size=4).x[:4], wr.load(PIXELS, list("aabb"), size=4).x)


def test_broken_images_are_skipped_and_ids_stay_right(root, tmp_path):
    (root / "a" / "0000a.png").write_bytes(formats.png(PIXELS[0])[:90])
    (root / "a" / "0000b.jpg").touch()
    (tmp_path / "drop.txt").write_text("a/0000.png\n")
    result = wr.audit(root, exclude=tmp_path / "drop.txt", only="hull")
    assert result.samples["status"].tolist() == ["excluded", "skipped", "skipped", "used", "used", "used"]
    assert result.samples["id"][result.samples["l2_neighbor"][4]] == "a/0001.png"
    assert result.summary["data"]["skipped"] == 2 and "a/0000b.jpg" in " ".join(result.summary["notes"])
    with pytest.raises(wr.InputError, match=r"--strict refuses to skip a/0000a\.png"):
        wr.load(root, strict=True)


def test_clutter_is_ignored(root):
    for name in (".DS_Store", "a/Thumbs.db", "__MACOSX/a/._x.png", ".cache/x.png", "a/._0000.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"clutter")
    (root / "train").mkdir()
    Image.fromarray(PIXELS[0]).save(root / "train" / "e\u0301te\u0301 1.JPG")
    data = wr.load(root, strict=True)
    assert (data.classes, data.ids[-1], len(data)) == (("a", "b", "train"), "train/été 1.JPG", 5)


def test_a_decompression_bomb_is_refused(root):
    (root / "b" / "z.png").write_bytes(formats.raw_png(60000, 60000, 8, 0, [b""]))
    with pytest.raises(wr.InputError, match=r"b/z\.png claims more than the limit"):
        wr.load(root, size=8)
