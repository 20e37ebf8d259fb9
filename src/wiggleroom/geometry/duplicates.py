"""Groups of identical samples."""

from __future__ import annotations

import hashlib

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.geometry.products.points import row_chunks


def duplicate_groups(values: Array) -> Array:
    """For each sample the first one identical to it, which may be itself."""
    keys = values
    if values.shape[1] * values.itemsize > 32:  # Sort 256-bit digests in place of long rows.
        keys = _digests(values)
    order = np.lexsort(keys.T)
    ordered = keys[order]
    new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    first = np.empty(len(values), np.int64)
    first[order] = order[new][np.cumsum(new) - 1]
    return first


def _digests(values: Array) -> Array:
    digests = bytearray()
    for chunk in row_chunks(values):
        for row in values[chunk] + 0:  # Adding 0 turns -0.0 into 0.0.
            digests += hashlib.sha256(row).digest()
    return np.frombuffer(digests, np.uint64).reshape(-1, 4)


def conflicting(groups: Array, labels: Array) -> Array:
    """Which samples are in a group that has more than one label."""
    return np.isin(groups, groups[labels != labels[groups]])
