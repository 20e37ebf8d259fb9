"""`--model-input`: the way back from the audit's features to the values as they came."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.features.scaling import divisor_of
from wiggleroom.data.labelled import LabelledData, is_image_shape

ModelInput: TypeAlias = Literal["audited", "raw"]

_ROUNDING = 1e-14


class Units(NamedTuple):
    """The model's values are `samples * gain + offset`. Each is one number, or has a sample's shape."""

    gain: Array
    offset: Array

    @property
    def change_nothing(self) -> bool:
        return bool((self.gain == 1).all() and (self.offset == 0).all())

    def of(self, samples: Array) -> Array:
        """What was a whole number is one again, since a model may compare it with one."""
        if self.change_nothing:
            return samples
        values = samples * self.gain + self.offset
        whole = np.rint(values)
        is_whole = np.abs(values - whole) <= _ROUNDING * (np.abs(whole) + np.abs(self.offset))
        return np.asarray(np.where(is_whole, whole, values))

    def times(self, factor: float) -> Units:
        return Units(self.gain * factor, self.offset * factor)


AUDITED = Units(np.ones(1), np.zeros(1))


def checked_model_input(asked: object) -> ModelInput | None:
    if asked not in (None, "audited", "raw"):
        raise InputError(f"--model-input is audited or raw, not {asked!r}.")
    return asked


def raw_units(data: LabelledData) -> Units:
    """These undo --standardize and the division by the scale."""
    return _unstandardized(data).times(divisor_of(data))


def is_rescaled(data: LabelledData) -> bool:
    """Whether the raw values can be had, and are others than the audit's."""
    transform = data.transform
    return not transform.unit_norm and (transform.mean is not None or divisor_of(data) != 1)


def pixel_units(data: LabelledData, white: float) -> Units | None:
    """For a model whose pixels go from 0 to `white`. None unless the samples are, or were, images in [0, 1]."""
    units = _unstandardized(data)
    if not is_image_shape(data.features.shape):
        return None
    extremes = np.stack([data.features.values.min(axis=0), data.features.values.max(axis=0)]) / data.features.scale
    pixels = units.of(extremes.reshape(2, *data.features.shape))
    return units.times(white) if pixels.min() > -1e-6 and pixels.max() < 1 + 1e-6 else None


def _unstandardized(data: LabelledData) -> Units:
    transform = data.transform
    if transform.embedding is not None:
        raise InputError(
            f"The audit measured embeddings, which cannot be turned back into {transform.embedding.inputs}. Audit "
            "without --embed. Only a model of the embeddings can be probed here, with no --model-input raw."
        )
    if transform.unit_norm:
        raise InputError(
            "The audit's --unit-norm drops each row's length, so the data as it came cannot be had from its features. "
            "Audit without --unit-norm. Only a model of the scaled rows can be probed here, with no --model-input raw."
        )
    if transform.mean is None or transform.std is None:
        return AUDITED
    return Units(np.reshape(transform.std, transform.shape), np.reshape(transform.mean, transform.shape))
