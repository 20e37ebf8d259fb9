"""The serial kernels of the L2 search: for each query and class, the nearest sample and the hull."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import ZERO, inner, kernel
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Margins, Nearest
from wiggleroom.geometry.hull import gram_solver, qr_solver
from wiggleroom.geometry.hull.active_set import ActiveSet, Solution, total_weight
from wiggleroom.geometry.hull.pairs import CERTIFIED, Pairs
from wiggleroom.geometry.products.points import Space, error_scale, squared_distance
from wiggleroom.geometry.products.select import TIE, k_nearest, keep_least, nearest

_MOST_GRAM_SUPPORT = 512
_MOST_SUPPORT = 4097


class Request(NamedTuple):
    neighbors: int = 0  # k of the hulls; 0 for no hulls
    all_pairs: bool = False
    own: bool = False  # also measure each query against its own class, itself left out
    others: bool = True  # measure each query against the other classes


class Panel(NamedTuple):
    """Some whole classes."""

    members: Array
    starts: Array
    first_class: int
    gram: Array  # may be empty


class Measurements(NamedTuple):
    """What a task learns about its queries. Distances to samples are squared, those to hulls are not."""

    queries: Array
    labels: Array
    other: Nearest
    own: Nearest
    hull: Array  # starts as an upper bound on the least hull distance
    own_hull: Array
    margins: Margins


class Output(NamedTuple):
    pairs: Pairs
    used: Array  # the numbers of pairs and of weights written


class Workspace(NamedTuple):
    """The buffers for one query and one class at a time."""

    active: ActiveSet
    qr: qr_solver.Scratch
    gram_rows: Array  # squared distances from the support to the hull's vertices
    row: Array  # a block's row, with the query itself put out of reach
    positions: Array  # of the hull's vertices within their class
    vertices: Array  # their sample numbers
    near: Array  # their squared distances from the query
    slopes: Array
    screen: Array  # the slopes of `gram_solver.clears`
    rough_offset: Array  # from the query to the Gram solver's projection

    @classmethod
    def allocate(cls, members: int, k: int, features: int, block_type: type[np.generic]) -> Workspace:
        """Mostly address space: only the rows that a support reaches are ever touched."""
        k = max(1, min(k, members))
        most = min(k, features + 1, _MOST_SUPPORT)
        return cls(
            active=ActiveSet.allocate(most),
            qr=qr_solver.Scratch(np.empty((most, features + 1)), np.empty(features + 1), np.empty(k)),
            gram_rows=np.empty((min(most, _MOST_GRAM_SUPPORT), k), block_type),
            row=np.empty(members, block_type),
            positions=np.empty(members + 1, np.int64),
            vertices=np.empty(members, np.int64),
            near=np.empty(members),
            slopes=np.empty(members),
            screen=np.zeros(members, np.float32),
            rough_offset=np.empty(features + 1),
        )


@inner
def _note_nearest(found: Measurements, i: int, number: int, column: int, distance: float, neighbor: int) -> None:
    own = number == found.labels[i]
    held = found.own if own else found.other
    if distance < held.distance[i] or (distance == held.distance[i] and neighbor < held.neighbor[i]):
        held.distance[i] = distance
        held.neighbor[i] = neighbor
    margins = found.margins
    row = found.labels[i] - found.labels[0]
    if not own and len(margins.distance) and distance < margins.distance[row, column]:
        margins.distance[row, column] = distance
        margins.sample[row, column] = found.queries[i]
        margins.neighbor[row, column] = neighbor


@inner
def _cutoff(found: Measurements, i: int, number: int, radius: float, request: Request) -> float:
    """The hull distance beyond which a pair is neither critical nor its sample's nearest."""
    if request.all_pairs or number == found.labels[i]:
        return np.inf
    return float(max(radius / 2, found.hull[i]) * (1 + CERTIFIED))


@inner
def _note_hull(
    found: Measurements,
    i: int,
    number: int,
    neighbor: int,
    radius: float,
    solved: Solution,
    work: Workspace,
    out: Output,
) -> None:
    size, lower, upper = solved
    upper = min(upper, radius)
    if number == found.labels[i]:
        found.own_hull[i] = upper
        return
    found.hull[i] = min(found.hull[i], upper)
    pairs = out.pairs
    at = out.used[0]
    entry = out.used[1]
    pairs.sample[at] = found.queries[i]
    pairs.hull_class[at] = number
    pairs.size[at] = size
    pairs.neighbor[at] = neighbor
    pairs.radius[at] = radius
    pairs.distance[at] = upper
    pairs.lower_bound[at] = min(lower, upper)
    total = total_weight(work.active, size)
    for t in range(size):
        pairs.vertices[entry + t] = work.vertices[work.active.support[t]]
        pairs.weights[entry + t] = work.active.weights[t] / total
    out.used[0] = at + 1
    out.used[1] = entry + size


@inner
def _start_at(neighbor: int, k: int, work: Workspace) -> int:
    """Make the nearest sample the whole support, and return its size."""
    work.active.support[0] = 0
    work.active.weights[0] = 1.0
    for t in range(k):
        if work.vertices[t] == neighbor:
            work.active.support[0] = t
    return ZERO + 1


@inner
def _shortlist(k: int, size: int, threshold: float, work: Workspace) -> int:
    """Move to the front the support and the vertices whose slope is under the threshold; return how many."""
    support = work.active.support
    front = ZERO
    for t in range(size):
        work.slopes[support[t]] = -np.inf
    for i in range(k):
        if work.slopes[i] < threshold:
            work.vertices[front], work.vertices[i] = work.vertices[i], work.vertices[front]
            for t in range(size):
                if support[t] == i:
                    support[t] = front
            front += 1
    return front


@inner
def _polish(
    values: Array, query: int, k: int, radius: float, rough: Solution, slack: float, unit: float, work: Workspace
) -> Solution:
    """Finish a solution from inexact blocks on the few vertices that matter, and prove that they suffice."""
    size, _, upper = rough
    threshold = upper * upper + 2 * slack + 1e-3 * (radius * unit) ** 2
    farthest = slack
    for i in range(k):
        farthest = max(farthest, work.near[i] + slack)
    qr_solver.offset(values, query, work.vertices, work.active, size, work.rough_offset)
    few = work.vertices[: _shortlist(k, size, threshold, work)]
    size, lower, upper = qr_solver.solve(values, query, few, radius, np.inf, size, work.active, work.qr)
    moved = 0.0
    for f in range(values.shape[1]):
        moved += ((work.qr.direction[f] - work.rough_offset[f]) * unit) ** 2
    if upper == 0 or threshold - slack - math.sqrt(farthest * moved) >= (upper * unit) ** 2:
        return Solution(size, lower, upper)
    return qr_solver.solve(values, query, work.vertices[:k], radius, np.inf, size, work.active, work.qr)


@kernel
def sweep_block(
    block: Array,
    first: int,
    count: int,
    space: Space,
    panel: Panel,
    request: Request,
    found: Measurements,
    work: Workspace,
    out: Output,
) -> None:
    """Measure queries `first` to `first + count` against a panel, given their rows of a block."""
    values, centre, unit, rounding = space
    for i in range(first, first + count):
        query = found.queries[i]
        error = error_scale(values, query, centre, unit, rounding)
        for column in range(len(panel.starts) - 1):
            number = panel.first_class + column
            start = panel.starts[column]
            stop = panel.starts[column + 1]
            members = panel.members[start:stop]
            row = block[i - first, start:stop]
            available = len(members)
            own = number == found.labels[i]
            if not (request.own if own else request.others):
                continue
            if own:
                for t in range(len(row)):
                    work.row[t] = 2**31 - 1 if members[t] == query else row[t]
                    available -= members[t] == query
                row = work.row[: len(row)]
            if available == 0:
                continue
            position, squared = nearest(row, values, query, members, error, rounding, work.positions)
            _note_nearest(found, i, number, column, squared, members[position])
            if not request.neighbors:
                continue

            radius = math.sqrt(squared)
            k = min(request.neighbors, available)
            cutoff = _cutoff(found, i, number, radius, request)
            use_gram = len(panel.gram) > 0 and radius > 0
            if use_gram and gram_solver.clears(
                row, panel.gram, start, position, cutoff * unit, error, rounding, work.screen
            ):
                continue
            if k < len(members):
                k_nearest(row, values, query, members, error, rounding, k, work.positions, work.near)
            else:
                for t in range(k):
                    work.positions[t] = t
            for t in range(k):
                work.vertices[t] = members[work.positions[t]]
                work.near[t] = row[work.positions[t]]

            size = ZERO
            lower = 0.0
            upper = np.inf
            slack = 0.0
            if use_gram:
                size, lower, upper, slack = gram_solver.solve(
                    work.near[:k], work.positions, panel.gram, start, cutoff * unit, error, rounding,
                    work.active, work.gram_rows, work.slopes,
                )  # fmt: skip
            if lower > cutoff * unit:
                continue
            if size == 0:
                size = _start_at(members[position], k, work)
                solved = qr_solver.solve(values, query, work.vertices[:k], radius, cutoff, size, work.active, work.qr)
            elif rounding or upper - lower > 10 * gram_solver.SOLVED * radius:
                solved = _polish(values, query, k, radius, Solution(size, lower, upper), slack, unit, work)
            else:
                solved = Solution(size, lower, upper)
            if solved.lower <= cutoff:
                _note_hull(found, i, number, members[position], radius, solved, work, out)


@kernel
def sweep_listed(
    rows: Array,
    listed: Array,
    values: Array,
    number: int,
    request: Request,
    found: Measurements,
    work: Workspace,
    out: Output,
) -> None:
    """Measure the queries at `rows` against one class, given ascending lists that hold their nearest members."""
    for at in range(len(rows)):
        i = rows[at]
        count = ZERO
        squared = np.inf
        neighbor = -1
        query = found.queries[i]
        for member in listed[at]:
            if member != query:
                work.vertices[count] = member
                work.near[count] = squared_distance(values, query, member)
                if work.near[count] < squared * (1 - TIE):
                    squared = work.near[count]
                    neighbor = member
                count += 1
        if count == 0:
            continue
        _note_nearest(found, i, number, ZERO, squared, neighbor)
        if request.neighbors:
            radius = math.sqrt(squared)
            k = min(request.neighbors, count)
            cutoff = _cutoff(found, i, number, radius, request)
            keep_least(work.near[:count], k, work.vertices)
            size = _start_at(neighbor, k, work)
            solved = qr_solver.solve(values, query, work.vertices[:k], radius, cutoff, size, work.active, work.qr)
            if solved.lower <= cutoff:
                _note_hull(found, i, number, neighbor, radius, solved, work, out)


@kernel
def transpose(block: Array, rows: int, first: int, count: int, out: Array) -> None:
    """Copy columns `first` to `first + count` of a block into the rows of `out`."""
    for top in range(0, rows, 32):
        for j in range(count):
            target = out[j, top:]
            column = np.uint64(first + j)
            for i in range(min(32, rows - top)):
                target[i] = block[np.uint64(top + i), column]
