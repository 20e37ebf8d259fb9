"""`--model-input`: the way back from the audit's features to the values as they came."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.types import Array
from wiggleroom.data.features.scaling import divisor_of
from wiggleroom.data.labelled import LabelledData

ModelInput: TypeAlias = Literal["audited", "raw"]


class Units(NamedTuple):
    """The model's values are `samples * gain + offset`. Each is one number, or has a sample's shape."""

    gain: Array
    offset: Array

    @property
    def change_nothing(self) -> bool:
        return bool((self.gain == 1).all() and (self.offset == 0).all())

    def times(self, factor: float) -> Units:
        return Units(self.gain * factor, self.offset * factor)


AUDITED = Units(np.ones(1), np.zeros(1))


def checked_model_input(asked: object) -> ModelInput | None:
    if asked not in (None, "audited", "raw"):
        raise InputError(f"--model-input is audited or raw, not {asked!r}.")
    return asked


def raw_units(data: LabelledData) -> Units:
    """These undo --standardize and the division by the scale."""
    return unstandardized(data).times(divisor_of(data))


def unstandardized(data: LabelledData) -> Units:
    transform = data.transform
    if transform.embedding is not None:
        raise InputError(
            f"The audit measured embeddings, which cannot be turned back into {transform.embedding.inputs}. Audit "
            "without --embed, or give a model of the embeddings, without --model-input raw."
        )
    if transform.unit_norm:
        raise InputError(
            "The audit's --unit-norm drops each row's length, so the data as it came cannot be had from its features. "
            "Audit without --unit-norm, or give a model of the audit's features, without --model-input raw."
        )
    if transform.mean is None or transform.std is None:
        return AUDITED
    return Units(np.reshape(transform.std, transform.shape), np.reshape(transform.mean, transform.shape))
