"""A result's rows, as decisions know them."""

from __future__ import annotations

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.data.digests import input_digests
from wiggleroom.data.labelled import LabelledData
from wiggleroom.results.decisions.matching import Samples
from wiggleroom.results.result import Result

DIGESTS = "digests"  # the name of their entry, and of their arrays


def short_digests(data: LabelledData) -> Array:
    """For each input row 64 bits of its input's digest, or 0 if it is not in use."""
    digests = np.zeros(len(data.table), np.uint64)
    digests[data.rows] = np.array([int(digest[-16:], 16) for digest in input_digests(data, data.rows)], np.uint64)
    return digests


def samples_of(result: Result) -> Samples:
    """A result of format 1 kept no digests, so its data is read."""
    stored = result.arrays(DIGESTS).get("input")
    return Samples(result.samples, short_digests(result.data) if stored is None else stored)
