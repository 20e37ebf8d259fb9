"""A result's rows, as decisions know them."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.digests import input_digests
from wiggleroom.data.labelled import LabelledData
from wiggleroom.results.decisions.matching import Samples
from wiggleroom.results.result import Result

DIGESTS = "digests"  # the name of their entry, and of their arrays


def row_digests(data: LabelledData) -> Array:
    """Two for each input row, or zeros if it is not in use."""
    digests = np.zeros((len(data.table), 2), np.uint64)
    digests[data.rows] = input_digests(data)
    return digests


def samples_of(result: Result) -> Samples:
    """A result of format 1 kept no digests, so its data is read."""
    stored = result.arrays(DIGESTS).get("input")
    return Samples(result.samples, row_digests(result.data) if stored is None else stored)
