"""A digest of each sample's input."""

import hashlib

from wiggleroom._core.types import Array
from wiggleroom.data.labelled import LabelledData


def input_digests(data: LabelledData, rows: Array) -> list[str]:
    return [hashlib.sha256(data.features.values[position]).hexdigest() for position in data.positions(rows)]
