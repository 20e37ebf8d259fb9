"""Slow, obvious references. Nothing here imports wiggleroom."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
from scipy.optimize import lsq_linear, nnls


def distances(x, norm=2):
    x = np.asarray(x, np.float64).reshape(len(x), -1)
    return np.array([np.linalg.norm(x - row, norm, axis=1) for row in x])


def nearest_other(table, y):
    masked = np.where(np.equal.outer(y, y), np.inf, table)
    return masked.min(axis=1), masked.argmin(axis=1)


def hull_distance(point, vertices):
    offsets = np.asarray(vertices, np.float64) - np.asarray(point, np.float64)
    lengths = np.linalg.norm(offsets, axis=1)
    if lengths.min() == 0:
        return 0.0
    system = np.vstack([offsets.T / lengths.min(), np.ones(len(offsets))])
    sizes = np.linalg.norm(system, axis=0)
    scaled, target = system / sizes, np.eye(len(system))[-1]
    try:
        weights = nnls(scaled, target, maxiter=2000)[0]
    except RuntimeError:  # That of SciPy 1.13 can cycle.
        weights = np.zeros(len(offsets))
    slopes = scaled.T @ (scaled @ weights - target)
    if slopes.min() < -1e-9 or np.abs(slopes[weights > 0]).max() > 1e-9:  # SciPy's nnls can stop early on ties.
        weights = lsq_linear(scaled, target, (0, np.inf), method="bvls", tol=1e-14).x
    return float(np.linalg.norm((weights / sizes) @ offsets / (weights / sizes).sum()))


def hulls(x, y, k):
    """r and r' for every sample and class. In a sample's own class, the sample is left out."""
    x, table, classes = np.asarray(x, np.float64).reshape(len(x), -1), distances(x), np.unique(y)
    r, hull = np.full((2, len(x), len(classes)), np.nan)
    for j in range(len(x)):
        for c, label in enumerate(classes):
            members = [i for i in np.flatnonzero(y == label) if i != j]
            if members:
                near = sorted(members, key=lambda i: (table[j, i], i))[:k]
                r[j, c], hull[j, c] = table[j, near[0]], hull_distance(x[j], x[near])
    return r, hull


def weber_steps(a, b, w, dark):
    """Between two rational values, by repeated multiplication."""
    low, high = sorted((Fraction(a) + dark, Fraction(b) + dark))
    if low == high:
        return 0
    if low == 0:
        return math.inf
    steps = 1
    while low * w <= high:
        low, steps = low * w, steps + 1
    return steps


def graph_steps(adjacency):
    steps = np.where(adjacency, 1.0, np.inf)
    np.fill_diagonal(steps, 0)
    for via in range(len(steps)):
        steps = np.minimum(steps, steps[:, [via]] + steps[via])
    return steps


def vulnerability(adjacency, weights, labels):
    points = range(len(weights))
    return np.array([sum(weights[j] for j in points if adjacency[i][j] and labels[i] != labels[j]) for i in points])


def failure_rate(v, weights):
    """Equation 10, by bisection on its definition."""
    low, high = 0.0, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if weights[v > middle].sum() <= middle else (middle, high)
    return high


def curvature(adjacency, weights):
    around = [{j for j, near in enumerate(row) if near} | {i} for i, row in enumerate(adjacency)]

    def mu(points):
        return sum(weights[p] for p in points)

    return [
        sum((mu(a) * mu(around[y] - a) + mu(around[y]) * mu(a - around[y])) * weights[y] for y in a) for a in around
    ]


def largest_independent_set(conflicts):
    subsets = np.array(list(product((0.0, 1.0), repeat=len(conflicts))))
    conflicts_within = np.sum(subsets @ conflicts * subsets, axis=1)
    return int(subsets[conflicts_within == 0].sum(axis=1).max())
