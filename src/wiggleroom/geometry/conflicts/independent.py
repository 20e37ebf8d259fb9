"""Bounds on the largest set of samples that has no conflict: a set that we build, and two proofs of a limit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from wiggleroom._core.jit import kernel
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array
from wiggleroom.geometry.conflicts.graph import Reach, conflict_graph

_UNCUT = 2**30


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
    cliques = clique_cover(starts[:-1], starts[1:], graph.indices.astype(np.int32), order, scratch)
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
    unweighted = weights is None and not protected.any()
    weights = np.ones(count, np.int32) if weights is None else weights
    first: Bracket | None = None  # Only the first round sees every sample, so the limit is its own.
    for round_number in range(count):
        found = conflict_graph(values, np.where(kept, labels, -1), reach, runner.step(f"round-{round_number}"))
        if protected[found.edges].all(axis=0).any():
            return None
        graph = adjacency(count, found.edges)
        doomed = graph @ protected  # These conflict with a protected sample.
        contested = graph
        if doomed.any():
            settled = doomed[found.edges].any(axis=0)
            contested = adjacency(count, found.edges[:, ~settled])
        cut = _Cut(contested, weights)
        if first is None:
            two_classes = len(np.unique(labels[kept])) <= 2
            matching = cut.value / 2 if unweighted else None
            at_most = upper_bound(graph, two_classes, matching) - np.count_nonzero(~kept)
            first = Bracket(kept, at_most, found.total, found.complete)
        kept = _filled(graph, cut.independent_set(labels) & kept & ~doomed, kept, weights)
        if found.complete:
            break
    assert first is not None
    # Rounds choose without seeing every edge, so one whole class may be worth more than their result.
    heaviest = _heaviest_class(labels, weights, labels >= 0)
    if weights[heaviest].sum() > weights[kept].sum() and heaviest[protected].all():
        kept = heaviest
    return first._replace(kept=kept)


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
        count = graph.shape[0]
        arcs = graph.nnz
        source = 2 * count
        sink = 2 * count + 1
        every = np.arange(count)
        # The rows are the left copies, the right copies, the source and the sink.
        capacities = np.concatenate([np.full(arcs, _UNCUT, np.int32), weights, weights], dtype=np.int32)
        heads = np.concatenate([graph.indices + count, np.full(count, sink), every], dtype=np.int32)
        starts = np.concatenate([graph.indptr, arcs + 1 + every, [arcs + 2 * count] * 2], dtype=np.int32)
        network = sparse.csr_array((capacities, heads, starts), shape=(sink + 1, sink + 1))
        flow = csgraph.maximum_flow(network, source, sink, method="dinic").flow
        self.value = int(flow[[source]].astype(np.int64).sum())
        self._network = network
        self._flow = flow

    def independent_set(self, labels: Array) -> Array:
        graph = self._graph
        weights = self._weights
        count = len(labels)
        reached = np.zeros(2 * count + 2, bool)
        source = 2 * count
        residual = self._network - self._flow > 0
        reached[csgraph.breadth_first_order(residual, source, return_predecessors=False)] = True
        left = reached[:count]
        right = ~reached[count : 2 * count]
        # A component that is bipartite falls apart in the double cover, and either copy solves it exactly.
        _, components = csgraph.connected_components(self._network[:source, :source], directed=False)
        left_component, right_component = components.reshape(2, count)
        bipartite = left_component != right_component
        one_copy = np.where(left_component < right_component, left, right)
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
