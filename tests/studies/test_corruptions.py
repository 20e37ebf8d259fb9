import numpy as np
import pytest

from wiggleroom.studies import CORRUPTIONS, corrupt

GREY = np.full((200, 16, 16), 0.5)


def spread(name, severity, offset=0):
    """What becomes of one bright pixel: the mean and variance of where its light lands, along the rows."""
    x = np.zeros((300, 65, 65))
    x[:, 32, 32 + offset] = 1
    light = corrupt(x[: 300 if name in ("glass_blur", "motion_blur") else 1], name, severity).sum(axis=(0, 1))
    mean = np.average(np.arange(65) - 32, weights=light)
    return mean, np.average((np.arange(65) - 32 - mean) ** 2, weights=light)


def kernel_variance(sigma, radius):
    offsets = np.arange(-radius, radius + 1)
    return np.average(offsets**2, weights=np.exp(-(offsets**2) / (2 * sigma**2)))


@pytest.mark.parametrize("level", range(5))
def test_noise_has_its_stated_strength(level):
    noise = {
        name: corrupt(GREY, f"{name}_noise", level + 1) - 0.5 for name in ("gaussian", "shot", "impulse", "speckle")
    }
    assert noise["gaussian"].std() == pytest.approx((0.04, 0.06, 0.08, 0.09, 0.10)[level], rel=0.02)
    assert noise["shot"].var() == pytest.approx(0.5 / (500, 250, 100, 75, 50)[level], rel=0.03)
    assert np.mean(noise["impulse"] != 0) == pytest.approx((0.01, 0.02, 0.03, 0.05, 0.07)[level], rel=0.12)
    assert noise["speckle"].std() == pytest.approx(0.5 * (0.06, 0.10, 0.12, 0.16, 0.20)[level], rel=0.02)


@pytest.mark.parametrize("level", range(5))
def test_blur_has_its_stated_strength(level):
    assert spread("gaussian_blur", level + 1)[1] == pytest.approx(
        kernel_variance((0.4, 0.6, 0.7, 0.8, 1)[level], 9), rel=1e-3
    )
    disk, alias = ((0, 0.4), (0, 0.5), (0, 0.6), (2 / 5, 0.2), (2 / 3, 0.1))[level]
    assert spread("defocus_blur", level + 1)[1] == pytest.approx(disk + kernel_variance(alias, 1))
    along = np.arange(19)
    reach = np.average(along, weights=np.exp(-(along**2) / (2 * (1, 1.5, 2, 2, 2.5)[level] ** 2)))
    assert -spread("motion_blur", level + 1)[0] == pytest.approx(0.93 * reach, rel=0.08)
    factors = np.append(1, np.arange(100, (106, 111, 116, 121, 126)[level]) / 100)
    assert spread("zoom_blur", level + 1, 20)[0] == pytest.approx(
        20 * np.average(factors, weights=factors**2), rel=0.01
    )


def test_glass_blur_shuffles_locally():
    x = np.random.default_rng(0).random((3, 12, 12))
    np.testing.assert_allclose(np.sort(corrupt(x, "glass_blur", 1), axis=None), np.sort(x, axis=None))
    once, twice, blurred = (spread("glass_blur", severity)[1] for severity in (2, 4, 5))
    assert twice == pytest.approx(2 * once, rel=0.3) and blurred == pytest.approx(
        twice + 2 * kernel_variance(0.4, 9), abs=0.1
    )


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruptions_keep_shape_and_range_and_repeat(name):
    x = np.random.default_rng(0).integers(0, 256, (3, 7, 10, 3), np.uint8)
    out = corrupt(x, name, 5, seed=1)
    assert out.shape == x.shape and 0 <= out.min() <= out.max() <= 1 and not np.allclose(out, x / 255)
    np.testing.assert_array_equal(out, corrupt(x, name, 5, seed=1))
