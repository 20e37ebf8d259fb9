"""Made-up photos, their edits, and audits of them."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter

import wiggleroom as wr
from wiggleroom.data.dataset import data_of
from wiggleroom.formats.images.arrays import ArrayImages
from wiggleroom.formats.reading import Photos


def photos(count, seed=0):
    fields = gaussian_filter(np.random.default_rng(seed).normal(size=(count, 32, 32, 3)), (0, 2, 2, 1))
    return (110 + 35 * fields / fields.std()).clip(0, 255).astype(np.uint8)


def compressed(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=50)
    return np.asarray(Image.open(file))


def resized(pixels):
    return np.asarray(Image.fromarray(pixels).resize((20, 20)).resize((32, 32)))


def brightened(pixels):
    return np.asarray(ImageEnhance.Brightness(Image.fromarray(pixels)).enhance(1.4))


def cropped(pixels):
    return np.asarray(Image.fromarray(pixels).crop((1, 4, 28, 31)).resize((32, 32)))


def mirrored(pixels):
    return pixels[:, ::-1]


def alternating(count):
    return np.arange(count) % 2


def embedded(vectors, labels, pixels):
    photos = Photos(ArrayImages(pixels, 255))
    return wr.Dataset(replace(data_of(wr.load(vectors, labels, quiet=True)), miniatures=pixels, inputs=photos))
