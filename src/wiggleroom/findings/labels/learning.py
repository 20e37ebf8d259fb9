"""A review that learns: what the decisions so far say about the labels that are left."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from wiggleroom._core.types import Array
from wiggleroom.geometry.neighbors.lists import NeighborLists


def learned_doubt(
    doubt: Array, labels: Array, likely: Array, lists: NeighborLists, decided: Array, true_labels: Array
) -> Array:
    """A score for every sample, higher where its label is likelier wrong. With nothing decided it is `doubt`.

    `decided` are positions. `true_labels` has the class of each, or -1 where the label is wrong and the class unknown.
    """
    if not len(decided):
        return doubt.copy()
    rows, places = np.nonzero((lists.index >= 0) & (labels[lists.index] == labels[:, None]))
    near = sparse.csr_array((np.ones(len(rows)), (rows, lists.index[rows, places])), (len(doubt), len(doubt)))
    surprise = np.zeros(len(doubt))
    surprise[decided] = (true_labels != labels[decided]) - doubt[decided]
    return np.asarray(expit(logit(np.clip(doubt, 1e-9, 1 - 1e-9)) + (near + near.T) @ surprise))
