"""A review that learns: what the decisions so far say about the labels that are left.

People's mistakes are not spread evenly. They favour some labels, some pairs of classes, and some topics within a
class. So a logistic regression on the decisions corrects the log odds of each doubt, with a term for each of those.
The terms are held near 0, so where decisions bring no surprise the order stays much as it was.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from wiggleroom._core.types import Array
from wiggleroom.geometry.neighbors.lists import NeighborLists

# How far each term is expected to move the log odds, before any decision: its standard deviation.
_ALL = 2.0
_LABEL = 0.55
_PAIR = 0.7
_NEARBY = 1.4
_SUREST = 1e-12


def learned_doubt(
    doubt: Array, labels: Array, likely: Array, lists: NeighborLists, decided: Array, true_labels: Array
) -> Array:
    """A score for every sample, higher where its label is likelier wrong. With nothing decided it is `doubt`.

    `decided` are positions. `true_labels` has the class of each, or -1 where the label is wrong and the class unknown.
    """
    if not len(decided) or np.isnan(doubt).any():
        return doubt.copy()
    pairs = np.unique(labels * (likely.max() + 1) + likely, return_inverse=True)[1]
    terms = sparse.hstack(
        [_ALL * _one_of(0 * labels), _LABEL * _one_of(labels), _PAIR * _one_of(pairs), _NEARBY * _near(labels, lists)],
        format="csr",
    )
    log_odds = logit(np.clip(doubt, _SUREST, 1 - _SUREST))
    seen = terms[decided]
    used = np.unique(seen.indices)
    weights = np.zeros(terms.shape[1])
    weights[used] = _fit(seen[:, used], log_odds[decided], true_labels != labels[decided])
    return np.asarray(expit(log_odds + terms @ weights))


def _one_of(numbers: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(numbers)), numbers, np.arange(len(numbers) + 1)))


def _near(labels: Array, lists: NeighborLists) -> sparse.csr_array:
    """A row of length 1 for each sample, over itself and its neighbours of the same label. Near rows overlap."""
    members = np.column_stack([np.arange(len(labels)), lists.index])
    counts = (members >= 0) & (labels[members] == labels[:, None])
    sizes = counts.sum(axis=1)
    return sparse.csr_array((np.repeat(sizes**-0.5, sizes), members[counts], np.append(0, sizes.cumsum())))


def _fit(terms: sparse.csr_array, log_odds: Array, wrong: Array) -> Array:
    """The likeliest weights, under a standard normal prior."""
    from scipy.optimize import minimize  # It is slow to import.

    def loss(weights: Array) -> tuple[float, Array]:
        moved = log_odds + terms @ weights
        misfit = np.logaddexp(0, moved).sum() - moved @ wrong
        return misfit + weights @ weights / 2, (expit(moved) - wrong) @ terms + weights

    found = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.asarray(found.x)
