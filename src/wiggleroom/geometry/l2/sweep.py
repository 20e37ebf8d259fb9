"""The serial kernels of the L2 search: for each query and class, the nearest sample and the hull."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wiggleroom._core.jit import ZERO, inlined, inner, kernel
from wiggleroom._core.types import Array
from wiggleroom.geometry.classes import Margins, Nearest
from wiggleroom.geometry.hull import gram_solver, qr_solver, screen
from wiggleroom.geometry.hull.active_set import ActiveSet, Solution, total_weight
from wiggleroom.geometry.hull.outline import Outline, padded
from wiggleroom.geometry.hull.pairs import CERTIFIED, Pairs
from wiggleroom.geometry.hull.refinement import SOLVED, from_exact_gram, refine
from wiggleroom.geometry.products.lanes import aligned
from wiggleroom.geometry.products.points import Space, error_scale, squared_distance
from wiggleroom.geometry.products.select import TIE, k_nearest, keep_least, minimum, nearest, widened

_MOST_GRAM_SUPPORT = 512
_MOST_SUPPORT = 4097


class Request(NamedTuple):
    neighbors: int = 0  # k of the hulls; 0 for no hulls
    all_pairs: bool = False
    own: bool = False  # also find each query's nearest other sample of its own class
    others: bool = True  # measure each query against the other classes


class Panel(NamedTuple):
    """Some whole classes."""

    members: Array
    starts: Array
    first_class: int
    gram: Array  # may be empty
    outline: Outline


class Measurements(NamedTuple):
    """What a task learns about its queries. Distances to samples are squared, those to hulls are not."""

    queries: Array
    labels: Array
    is_done: Array  # by an earlier task, for this panel
    other: Nearest
    own: Nearest
    reach: Array  # an upper bound on the distance to another class
    hull: Array  # starts as an upper bound on the least hull distance
    margins: Margins


class Output(NamedTuple):
    pairs: Pairs
    used: Array  # the numbers of pairs and of weights written


class Workspace(NamedTuple):
    """The buffers for one query and one class at a time."""

    active: ActiveSet
    qr: qr_solver.Scratch
    survey: screen.Survey
    gram_rows: Array  # squared distances from the support to the hull's vertices
    row: Array  # a block's row, with the query itself put out of reach
    positions: Array  # of the hull's vertices within their class
    vertices: Array  # their sample numbers
    near: Array  # their squared distances from the query
    slopes: Array  # the Gram solver's
    screen: screen.Scratch

    @classmethod
    def allocate(cls, sizes: Array, k: int, features: int, block_type: type[np.generic]) -> Workspace:
        """Mostly address space: only the rows that a support reaches are ever touched."""
        members = int(sizes.max())
        k = max(1, min(k, members))
        most = min(k, features + 1, _MOST_SUPPORT)
        rows = min(most, _MOST_GRAM_SUPPORT)
        return cls(
            active=ActiveSet.allocate(most),
            qr=qr_solver.Scratch(np.empty((most, features + 1)), np.empty(features + 1), np.empty(k)),
            survey=screen.Survey(*np.zeros((4, len(sizes)))),
            gram_rows=aligned(rows * padded(k)).view(np.float32).reshape(rows, -1),
            row=np.empty(members, block_type),
            positions=np.empty(members + 1, np.int64),
            vertices=np.empty(members, np.int64),
            near=np.empty(members),
            slopes=aligned(k).view(np.float32),
            screen=screen.Scratch.allocate(members),
        )


@inner
def _note_nearest(found: Measurements, i: int, number: int, column: int, distance: float, neighbor: int) -> None:
    own = number == found.labels[i]
    held = found.own if own else found.other
    if distance < held.distance[i] or (distance == held.distance[i] and neighbor < held.neighbor[i]):
        held.distance[i] = distance
        held.neighbor[i] = neighbor
    if own:
        return
    found.reach[i] = min(found.reach[i], distance)
    margins = found.margins
    if len(margins.distance):
        row = found.labels[i] - found.labels[0]
        margin = margins.distance[row, column]
        if distance < margin or (distance == margin and found.queries[i] < margins.sample[row, column]):
            margins.distance[row, column] = distance
            margins.sample[row, column] = found.queries[i]
            margins.neighbor[row, column] = neighbor


@inlined
def _cutoff(radius: float, hull: float, every: bool) -> float:
    """The hull distance beyond which a pair is neither critical nor nearer than `hull`, unless every one counts."""
    return np.inf if every else max(radius / 2, hull) * (1 + CERTIFIED)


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
def _project(
    row: Array,
    least: float,
    query: int,
    members: Array,
    k: int,
    neighbor: int,
    radius: float,
    cutoff: float,
    error: float,
    space: Space,
    gram: Array,
    start: int,
    work: Workspace,
) -> Solution:
    """Project a query on the hull of its k nearest members, unless that proves to lie beyond `cutoff`."""
    values, _, unit, rounding = space
    positions = work.positions
    if k < len(members):
        k_nearest(row, least, values, query, members, error, rounding, k, positions, work.near)
    else:
        for t in range(k):
            positions[t] = t
    vertices = work.vertices[:k]
    near = work.near[:k]
    for t in range(k):
        position = np.uint64(positions[t])
        vertices[t] = members[position]
        near[t] = row[position]

    size = ZERO
    if len(gram) and radius > 0:
        slopes = work.slopes[:k]
        rough = gram_solver.solve(
            near, positions, gram, start, cutoff * unit, error, rounding, work.active, work.gram_rows, slopes
        )
        size = rough.size
        if rough.lower > cutoff * unit:
            return Solution(size, np.inf, np.inf)
        if rough.lower > 0:
            if rounding:
                solved = refine(values, query, vertices, radius, unit, rough, slopes, work.active, work.qr)
            else:
                solved = from_exact_gram(near, positions, gram, start, rough, slopes, work.active)
            if solved.upper - solved.lower <= 10 * SOLVED * radius:
                return solved
            size = solved.size
    if size == 0:
        size = _start_at(neighbor, k, work)
    return qr_solver.solve(values, query, vertices, radius, cutoff, size, work.active, work.qr)


@inner
def _likeliest(panel: Panel, seen: screen.Survey, label: int) -> int:
    """The other class with the nearest centroid. Its hull gives a good bound for the rest."""
    likeliest = 0
    least = np.inf
    for column in range(len(seen.mean)):
        squared = seen.mean[column] - panel.outline.spread[column]
        if squared < least and panel.first_class + column != label:
            likeliest = column
            least = squared
    return likeliest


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
    margins = found.margins.distance
    for i in range(first, first + count):
        if found.is_done[i]:
            continue
        query = found.queries[i]
        error = error_scale(values, query, centre, unit, rounding)
        screen.survey(block[i - first], panel.starts, panel.outline, error, rounding, work.survey)
        likeliest = _likeliest(panel, work.survey, found.labels[i])
        for turn in range(len(panel.starts) - 1):
            column = likeliest if turn == 0 else turn - (turn <= likeliest)
            number = panel.first_class + column
            start = panel.starts[column]
            stop = panel.starts[column + 1]
            own = number == found.labels[i]
            if start == stop or not (request.own if own else request.others):
                continue

            # Most classes hold no nearest sample, and the screen shows that their hulls do not matter either.
            least = work.survey.least[column]
            every = request.all_pairs
            needs_hull = request.neighbors > 0 and not own
            if needs_hull and len(panel.gram) and not every:
                cutoff = _cutoff(math.sqrt(widened(least, error, rounding)), found.hull[i] * unit, every)
                needs_hull = work.survey.room[column] <= cutoff * cutoff and not screen.clears(
                    block[i - first, start:stop], panel.outline, start, column, work.survey,
                    cutoff, error, rounding, work.screen,
                )  # fmt: skip
            reach = found.reach[i]
            if len(margins):
                reach = max(reach, margins[found.labels[i] - found.labels[0], column])
            if not (needs_hull or own or least <= widened(reach * unit * unit, error, rounding)):
                continue

            members = panel.members[start:stop]
            row = block[i - first, start:stop]
            available = len(members)
            if own:
                for t in range(len(row)):
                    work.row[t] = 2**31 - 1 if members[t] == query else row[t]
                    available -= members[t] == query
                row = work.row[: len(row)]
                least = minimum(row)
            if available == 0:
                continue
            neighbor, squared = nearest(row, least, values, query, members, error, rounding, work.positions)
            _note_nearest(found, i, number, column, squared, neighbor)
            if needs_hull:
                radius = math.sqrt(squared)
                k = min(request.neighbors, available)
                cutoff = _cutoff(radius, found.hull[i], every)
                solved = _project(
                    row, least, query, members, k, neighbor, radius, cutoff, error, space, panel.gram, start, work
                )
                if solved.lower <= cutoff:
                    _note_hull(found, i, number, neighbor, radius, solved, work, out)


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
        if request.neighbors and number != found.labels[i]:
            radius = math.sqrt(squared)
            k = min(request.neighbors, count)
            cutoff = _cutoff(radius, found.hull[i], request.all_pairs)
            keep_least(work.near[:count], k, work.vertices)
            size = _start_at(neighbor, k, work)
            solved = qr_solver.solve(values, query, work.vertices[:k], radius, cutoff, size, work.active, work.qr)
            if solved.lower <= cutoff:
                _note_hull(found, i, number, neighbor, radius, solved, work, out)
