"""Typed records, and strict JSON.

A field's meaning is the text in its annotation, as in `samples: Annotated[int, "How many are in use."]`. A field
whose default is None is left out of the JSON while it is None. Any other None, and NaN, is written as null.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict

from wiggleroom._core.types import Json


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True, protected_namespaces=())

    def as_json(self) -> Json:
        written = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if value is not None or field.default is not None:
                written[field.alias or name] = strict(value)
        return written

    def changed(self, **fields: object) -> Self:
        """A copy with other values in some fields."""
        return type(self).model_validate(dict(self) | fields)


def strict(value: object) -> object:
    """A value as strict JSON holds it: infinity as "inf", NaN as None, NumPy's types as Python's."""
    if isinstance(value, Record):
        return value.as_json()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def strict_dict(value: Mapping[str, object]) -> Json:
    return cast(Json, strict(value))


def to_json(value: object) -> str:
    return json.dumps(strict(value), indent=2, allow_nan=False) + "\n"
