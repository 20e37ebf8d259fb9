"""Bounds on the largest set of samples that has no conflict: a set that we build, and two proofs of a limit."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wiggleroom._core.jit import kernel
from wiggleroom._core.runner import Runner, interruptibly, stop_if_asked
from wiggleroom._core.types import Array
from wiggleroom.geometry.conflicts.flow import maximum_flow
from wiggleroom.geometry.conflicts.graph import Reach, conflict_graph

_NO_SIDE = 2


class Bracket(NamedTuple):
    kept: Array  # a mask of samples with no conflict among them
    at_most: float  # no such set has more samples
    edges: int
    complete: bool  # whether `at_most` is from the whole graph


def adjacency(count: int, edges: Array) -> sparse.csr_array[np.bool_]:
    both = np.concatenate([edges, edges[::-1]], axis=1)
    return sparse.csr_array((np.ones(both.shape[1], bool), (both[0], both[1])), shape=(count, count))


def upper_bound(graph: sparse.csr_array[np.bool_], two_classes: bool, matching: float | None = None) -> float:
    """The smaller of N less the maximum fractional matching, and the size of a greedy clique cover."""
    count = graph.shape[0]
    if matching is None:
        matching = _Cut(graph, np.ones(count, np.int32)).value / 2
    if two_classes:
        return float(count - matching)
    order = np.argsort(np.diff(graph.indptr), kind="stable")
    scratch = np.zeros((2, count), np.int64)
    starts = graph.indptr.astype(np.int64)
    cliques = clique_cover(starts[:-1], starts[1:], graph.indices.astype(np.int32, copy=False), order, scratch)
    return float(min(count - matching, cliques))


def bracket(
    values: Array,
    labels: Array,
    reach: Reach,
    runner: Runner,
    *,
    weights: Array | None = None,
    protected: Array | None = None,
) -> Bracket | None:
    """Keep as much weight as we can with no conflict left, or None if two protected samples conflict.

    A graph that does not fit is cleared in rounds, each on the samples that the last one kept.
    """
    count = len(labels)
    kept = labels >= 0
    protected = np.zeros(count, bool) if protected is None else protected
    weights = np.ones(count, np.int32) if weights is None else weights
    first: Bracket | None = None  # Only the first round sees every sample, so the limit is its own.
    for round_number in range(count):
        found = conflict_graph(values, np.where(kept, labels, -1), reach, runner.step(f"round-{round_number}"))
        if protected[found.edges].all(axis=0).any():
            return None
        problem = _Problem(found.edges, labels, kept, weights, protected)
        kept, at_most = interruptibly(partial(_solved, problem, bounded=first is None))
        first = first or Bracket(kept, at_most, found.total, found.complete)
        if found.complete:
            break
    assert first is not None
    # Rounds choose without seeing every edge, so one whole class may be worth more than their result.
    heaviest = _heaviest_class(labels, weights, labels >= 0)
    if weights[heaviest].sum() > weights[kept].sum() and heaviest[protected].all():
        kept = heaviest
    return first._replace(kept=kept)


class _Problem(NamedTuple):
    edges: Array
    labels: Array
    among: Array  # a mask of the samples that are still kept
    weights: Array
    protected: Array


def _solved(problem: _Problem, *, bounded: bool) -> tuple[Array, float]:
    """A mask of samples with none of these edges among them and, if `bounded`, a size that no such set exceeds."""
    edges, labels, among, weights, protected = problem
    graph = adjacency(len(labels), edges)
    doomed = graph @ protected  # These conflict with a protected sample.
    contested = adjacency(len(labels), edges[:, ~doomed[edges].any(axis=0)]) if doomed.any() else graph
    cut = _Cut(contested, weights)
    at_most = np.inf
    if bounded:
        two_classes = len(np.unique(labels[among])) <= 2
        matching = cut.value / 2 if contested is graph and (weights == 1).all() else None
        at_most = upper_bound(graph, two_classes, matching) - int(np.count_nonzero(~among))
    return _filled(graph, cut.independent_set(labels) & among & ~doomed, among, weights), at_most


def _heaviest_class(labels: Array, weights: Array, among: Array) -> Array:
    """A mask of the whole class that has the most weight in the mask `among`."""
    totals = np.bincount(labels[among], weights[among], minlength=1)
    return np.asarray(labels == totals.argmax())


class _Cut:
    """A minimum-weight vertex cover of the bipartite double cover, by maximum flow.

    Half of it solves the linear relaxation on the graph itself. By Nemhauser and Trotter's theorem, some
    best independent set agrees with that solution wherever it is 0 or 1.
    """

    def __init__(self, graph: sparse.csr_array[np.bool_], weights: Array) -> None:
        self._graph = graph
        self._weights = weights
        self.value, self._reached = maximum_flow(graph.indptr, graph.indices, weights)

    def independent_set(self, labels: Array) -> Array:
        graph = self._graph
        weights = self._weights
        left = self._reached[0]
        right = ~self._reached[1]
        # A component that is bipartite falls apart in the double cover, and either copy solves it exactly.
        sides = np.zeros(len(labels), np.int64)
        neighbors = graph.indices.astype(np.int32, copy=False)
        _find_sides(graph.indptr.astype(np.int64), neighbors, sides, np.empty_like(sides))
        bipartite = sides != _NO_SIDE
        one_copy = np.where(sides > 0, left, right)
        sure = np.where(bipartite, one_copy, left & right)
        undecided = ~bipartite & (left != right) & (labels >= 0)
        heaviest = _heaviest_class(labels, weights, undecided)
        trials = [_filled(graph, sure | start, undecided, weights) for start in (sure, undecided & heaviest)]
        return max(trials, key=lambda kept: int(weights[kept].sum(dtype=np.int64)))


def _filled(graph: sparse.csr_array[np.bool_], kept: Array, allowed: Array, weights: Array) -> Array:
    """Add allowed samples until none fits, each time those with the fewest free neighbours for their weight."""
    kept = kept.copy()
    free = np.flatnonzero(allowed & ~kept & ~(graph @ kept))
    among = graph[free][:, free]
    while len(free):
        stop_if_asked()
        degree = np.diff(among.indptr)
        rank = np.empty(len(free), np.int32)
        tie_breaker = free * 2654435761 % 2**32
        order = np.lexsort((tie_breaker, (degree + 1) / weights[free]))
        rank[order] = np.arange(len(free))
        taken = np.ones(len(free), bool)
        if among.nnz:
            joined = degree > 0
            best_neighbor = np.minimum.reduceat(rank[among.indices], among.indptr[:-1][joined])
            taken[joined] = rank[joined] < best_neighbor
        kept[free[taken]] = True
        left = np.flatnonzero(~taken & ~(among @ taken))
        free = free[left]
        among = among[left][:, left]
    return kept


@kernel
def _find_sides(starts: Array, neighbors: Array, sides: Array, queue: Array) -> None:
    """From zeros to 1 and -1 for the sides of each bipartite component, and to _NO_SIDE in the other components."""
    for first in range(len(sides)):
        if sides[first]:
            continue
        sides[first] = 1
        queue[0] = first
        head = 0
        tail = 1
        bipartite = True
        while head < tail:
            sample = queue[head]
            head += 1
            for place in range(starts[sample], starts[sample + 1]):
                other = neighbors[place]
                bipartite &= sides[other] != sides[sample]
                if not sides[other]:
                    sides[other] = -sides[sample]
                    queue[tail] = other
                    tail += 1
        for place in range(0 if bipartite else tail):
            sides[queue[place]] = _NO_SIDE


@kernel
def clique_cover(starts: Array, stops: Array, neighbors: Array, order: Array, scratch: Array) -> int:
    """The number of cliques in a greedy cover. An independent set has at most one sample of each.

    The first row of `scratch` marks the samples that need no cover. An edge may stand twice.
    """
    covered = scratch[0]
    joined = scratch[1]
    cliques = 0
    for first in order:
        if covered[first]:
            continue
        cliques += 1
        around = neighbors[starts[first] : stops[first]]
        member = first
        size = 0
        for other in around:
            joined[other] = 0
        while member >= 0:
            covered[member] = 1
            size = size + 1
            for other in neighbors[starts[member] : stops[member]]:
                joined[other] += joined[other] == size - 1
            member = -1
            fewest = len(neighbors) + 1
            for other in around:
                if joined[other] == size and not covered[other] and stops[other] - starts[other] < fewest:
                    member = other
                    fewest = stops[other] - starts[other]
    return cliques
