"""`--layout`: the order of a batch's axes. The data's own images have their channels last."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.pytorch import Batch, library_of
from wiggleroom.data.labelled import LabelledData, is_image_shape

LAYOUTS = ("nchw", "nhwc", "nhw", "flat", "flat-chw")


def layouts_to_try(asked: str | None, model_kind: str, data: LabelledData) -> list[str]:
    """The layout asked for, else those that are usual for this kind of model, the likeliest first."""
    shape = data.features.shape
    if asked is not None:
        if asked not in LAYOUTS or not (is_image_shape(shape) or asked == "flat"):
            raise InputError(
                f"--layout is one of {listing(LAYOUTS)} for images, and flat for other data; not {asked!r}."
            )
        return [asked]
    if not is_image_shape(shape):
        return ["samples", "flat"]
    if data.transform.channels_first:
        as_given = "nchw"
        flat = "flat-chw"
    else:
        as_given = "nhw" if len(shape) == 2 else "nhwc"
        flat = "flat"
    usual = {"scikit-learn": [flat], "function": [as_given, flat, "nchw"]}
    return usual.get(model_kind, ["nchw", flat, "nhwc", "nhw"])


def laid_out(samples: Batch, layout: str) -> Batch:
    x = samples
    if layout in ("nchw", "nhwc", "flat-chw"):
        x = x.reshape(*x.shape[:3], -1)
    if layout in ("nchw", "flat-chw"):
        x = library_of(x).moveaxis(x, 3, 1)
    if layout in ("flat", "flat-chw"):
        x = x.reshape(len(x), -1)
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x)
    return x.contiguous()
