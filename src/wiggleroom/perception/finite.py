"""A finite perceptual space: points, which of them are indiscriminable, and how often each is met."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from wiggleroom._core.errors import InputError, counted, whole_number
from wiggleroom._core.runner import Runner
from wiggleroom._core.types import Array, Arrays
from wiggleroom.perception import coherence
from wiggleroom.perception.laws import Values, plain
from wiggleroom.perception.nearest import pairwise_steps, stored
from wiggleroom.perception.observer import Observer, Phi

if TYPE_CHECKING:
    Matrix: TypeAlias = Array | sparse.csr_array[np.float64]

_ROUNDING = 1e-12  # Masses that agree this closely are equal.
_SAMPLES = 1000
_MOST_COMPARISONS = 20_000_000_000  # of pixels; very large images get a smaller sample
_SCALES = 16


class FiniteSpace:
    """`adjacency[i, j]`, dense or sparse, says whether i ≈ j; the diagonal is implied.

    The weights are scaled to sum to 1. A classifier is given as `labels`, one for each point, and a labelled
    data set as `samples`, which are point numbers, with their `sample_labels`.
    """

    def __init__(
        self, adjacency: ArrayLike | sparse.sparray | sparse.spmatrix, weights: ArrayLike | None = None
    ) -> None:
        given = _as_matrix(adjacency)
        if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.shape[0]:
            raise InputError(f"The adjacency must be a square matrix, not of shape {given.shape}.")
        entries = given if isinstance(given, np.ndarray) else given.data
        if given.dtype != bool and not ((entries == 0) | (entries == 1)).all():
            raise InputError("The adjacency must hold only 0 and 1. For distances, pass `distances < threshold`.")
        uneven = cast("Matrix", given != given.T)
        rows, columns = uneven.nonzero()
        if len(rows):
            raise InputError(f"The relation must be symmetric, but it is asymmetric at ({rows[0]}, {columns[0]}).")
        self._adjacency = _with_diagonal(given)
        self.weights = coherence.probabilities(weights, given.shape[0])

    @classmethod
    def from_samples(
        cls,
        images: ArrayLike,
        n: int = 1,
        *,
        observer: str | Observer | Phi = "weber",
        weights: ArrayLike | None = None,
    ) -> FiniteSpace:
        """The space of these images at scale n: two are indiscriminable when at most n steps apart."""
        values, scale = stored(images)
        steps = pairwise_steps(values, scale, Observer.parse(observer), Runner())
        return cls(steps <= whole_number(n, "n", 0), weights)

    def __len__(self) -> int:
        return len(self.weights)

    def neighborhood(self, i: int) -> Array:
        """Equation 1: the points indiscriminable from i, itself included."""
        return np.sort(self._graph[self._points([i])].indices)

    def mass(self) -> Array:
        """The weight of each point's neighbourhood."""
        return np.asarray(self._adjacency @ self.weights)

    def steps(self, i: int, j: int | None = None) -> Values:
        """The degrees of separation from i to j, or to every point; inf between tiles."""
        distances = self._from(self._points([i]))
        if j is None:
            return distances
        return plain(float(distances[self._points([j])[0]]))

    def chain(self, i: int, j: int) -> list[int]:
        """A shortest chain of Doppelgängers from i to j, both included."""
        i, j = self._points([i, j]).tolist()
        towards = csgraph.breadth_first_order(self._graph, j)[1]
        chain = [i]
        if i != j and towards[i] < 0:
            raise InputError(f"No chain joins points {i} and {j}: they lie in different tiles.")
        while chain[-1] != j:
            chain.append(int(towards[chain[-1]]))
        return chain

    def tiles(self) -> Array:
        """The number of each point's tile."""
        return np.asarray(csgraph.connected_components(self._graph, directed=False)[1])

    def is_regular(self, labels: ArrayLike) -> bool:
        """Whether the classifier is constant on each tile."""
        return not self._adversarial(labels).sum()

    def conceptual_accuracy(self, labels: ArrayLike, concept: ArrayLike) -> float:
        """Equation 2: the weight on which the classifier agrees with a regular one, `concept`."""
        if not self.is_regular(concept):
            raise InputError("The concept must be a regular classifier: constant on each tile.")
        return float(self.weights[self._labels(labels) == self._labels(concept)].sum())

    def vulnerability(self, labels: ArrayLike) -> Array:
        """The weight of each point's adversarial Doppelgängers (equation 8)."""
        return np.asarray(self._adversarial(labels) @ self.weights)

    def is_coherent(self, labels: ArrayLike, delta: float = 0.0, epsilon: float | None = None) -> bool:
        """Equation 7. `epsilon` is `delta` unless given, so the default asks for conceptual coherence (9)."""
        delta, epsilon = coherence.check_levels(delta, epsilon)
        exposed = self.weights[self.vulnerability(labels) > delta * (1 + _ROUNDING)].sum()
        return bool(exposed <= epsilon * (1 + _ROUNDING))

    def failure_rate(self, labels: ArrayLike) -> float:
        """Equation 10."""
        return coherence.failure_rate(self.vulnerability(labels), self.weights)

    def latent_depth(self, labels: ArrayLike) -> Array:
        """Definition 1: each point's steps to another label, less 1; inf on a tile with one label."""
        # A shortest chain to another label passes a point that has an adversarial Doppelgänger.
        adversaries = np.asarray(self._adversarial(labels) @ np.ones(len(self)))
        return self._from(np.flatnonzero(adversaries))

    def margin(self, samples: ArrayLike, sample_labels: ArrayLike) -> float:
        """Equation 14: the least steps between differently labelled samples. The data is regular above 1."""
        points, given = self._data(samples, sample_labels)
        least = np.inf
        for label in np.unique(given):
            distances = self._from(points[given == label])
            least = distances[points[given != label]].min(initial=least)
        return plain(float(least))

    def thickening(self, samples: ArrayLike, n: int = 1) -> Array:
        """Equations 12 and 19: the points within n steps of a sample."""
        return np.flatnonzero(self._from(self._points(samples)) <= whole_number(n, "n", 0))

    def generalizes(self, labels: ArrayLike, samples: ArrayLike, sample_labels: ArrayLike, n: int = 1) -> bool:
        """Equations 16 and 20: whether the classifier is in G_n."""
        points, given = self._data(samples, sample_labels)
        labels = self._labels(labels)
        for label in np.unique(given):
            around = self.thickening(points[given == label], n)
            if not (labels[around] == label).all():
                return False
        return True

    def nearest_labels(self, samples: ArrayLike, sample_labels: ArrayLike) -> Array:
        """The nearest-neighbour classifier, which is in G_n whenever any is. Ties go to the least label."""
        points, given = self._data(samples, sample_labels)
        classes = np.unique(given)
        to_each_class = [self._from(points[given == label]) for label in classes]
        return np.asarray(classes[np.argmin(to_each_class, axis=0)])

    def coherence_bound(self, samples: ArrayLike, sample_labels: ArrayLike, n: int = 1) -> float:
        """Corollary 1: no classifier in G_n has a higher failure rate."""
        coverage = float(self.weights[self.thickening(samples, n)].sum())
        return coherence.coherence_bound(self.margin(samples, sample_labels), coverage, n)

    def ouroboros_pairs(self, samples: ArrayLike, sample_labels: ArrayLike) -> list[tuple[int, int, int]]:
        """Example 4: differently labelled samples two steps apart, each pair with a common neighbour."""
        points, given = self._data(samples, sample_labels)
        around = self._graph[points]
        found = set()
        for a, b in zip(*(around @ around.T).nonzero(), strict=True):
            i = int(points[a])
            j = int(points[b])
            if i < j and given[a] != given[b] and not self._graph[i, j]:
                common = np.intersect1d(self.neighborhood(i), self.neighborhood(j))
                found.add((i, j, int(common[0])))
        return sorted(found)

    def ricci(self, i: int, j: int) -> float:
        """Equation 23, for indiscriminable points."""
        a = self.neighborhood(i)
        b = self.neighborhood(j)
        w = self.weights
        if self._points([j])[0] not in a:
            raise InputError(f"The Ricci curvature is defined between Doppelgängers, and {i} and {j} are not.")
        return float(w[a].sum() * w[np.setdiff1d(b, a)].sum() + w[b].sum() * w[np.setdiff1d(a, b)].sum())

    def curvature(self) -> Array:
        """Equation 24, at every point."""
        near = self._adjacency
        w = self.weights
        m = self.mass()
        shared = ((near * w) @ near) * near
        whole = 2 * m * (near @ (w * m))
        curvature = whole - m * (shared @ w) - shared @ (w * m)
        return np.where(curvature > 1e-14 * whole, curvature, 0.0)

    @cached_property
    def _graph(self) -> sparse.csr_array[np.float64]:
        return sparse.csr_array(self._adjacency)

    def _from(self, points: Array) -> Array:
        if not len(points):
            return np.full(len(self), np.inf)
        return np.asarray(csgraph.dijkstra(self._graph, indices=np.unique(points), unweighted=True, min_only=True))

    def _adversarial(self, labels: ArrayLike) -> Matrix:
        codes = np.unique(self._labels(labels), return_inverse=True)[1]
        if isinstance(self._adjacency, np.ndarray):
            return np.asarray(self._adjacency * (codes[:, None] != codes))
        edges = self._adjacency.tocoo()
        differ = (codes[edges.row] != codes[edges.col]).astype(np.float64)
        return sparse.csr_array((differ, (edges.row, edges.col)), edges.shape)

    def _labels(self, labels: ArrayLike) -> Array:
        if np.shape(labels) != (len(self),):
            raise InputError(f"There must be one label for each of the {len(self):,} points, not {np.shape(labels)}.")
        return np.asarray(labels)

    def _points(self, samples: ArrayLike) -> Array:
        points = np.asarray(samples)
        valid = points.ndim == 1
        if valid and points.size:
            valid = points.dtype.kind in "iu" and points.min() >= 0 and points.max() < len(self)
        if not valid:
            raise InputError(f"Points are given by their numbers, from 0 to {len(self) - 1}, not as {samples!r}.")
        return points.astype(np.intp)

    def _data(self, samples: ArrayLike, sample_labels: ArrayLike) -> tuple[Array, Array]:
        points = self._points(samples)
        labels = np.asarray(sample_labels)
        if labels.shape != points.shape or not points.size:
            raise InputError(f"Got {counted(points.size, 'sample')} and {counted(labels.size, 'label')}.")
        return points, labels


def _as_matrix(adjacency: ArrayLike | sparse.sparray | sparse.spmatrix) -> Matrix:
    if sparse.issparse(adjacency):
        return sparse.csr_array(adjacency)
    return np.asarray(adjacency)


def _with_diagonal(adjacency: Matrix) -> Matrix:
    """The relation as floats, with every point indiscriminable from itself."""
    count = adjacency.shape[0]
    relation: Matrix
    if isinstance(adjacency, np.ndarray):
        relation = adjacency.astype(bool) + np.eye(count, dtype=bool)
    else:
        relation = adjacency.astype(bool) + sparse.eye_array(count, dtype=bool, format="csr")
    return cast("Matrix", relation.astype(np.float64))


def scale_curves(values: Array, scale: float, labels: Array, observer: Observer, runner: Runner) -> Arrays:
    """Curvature and failure rate of real samples over a scale n, estimated from a seeded sample.

    At n = 1 real images have no neighbours but themselves, and both are 0 whatever the labels. Reading ≈ as
    "at most n steps" shows the scale at which neighbourhoods form, and whether they mix the classes.
    """
    random = np.random.default_rng(0)
    count = min(_SAMPLES, math.isqrt(_MOST_COMPARISONS // values.shape[1]))
    chosen = np.sort(random.permutation(len(values))[:count])
    steps = pairwise_steps(values[chosen], scale, observer, runner)
    labels = labels[chosen]
    shuffled = random.permutation(labels)
    # Most pairs are nearly as far apart as can be, so even shares of the pairs would skip where neighbourhoods form.
    apart = np.append(steps[np.isfinite(steps) & (steps > 0)], 1)
    shares = np.append(np.geomspace(3 / len(apart), 1, _SCALES).clip(max=1), (0, 0.25, 0.75))
    scales = np.unique(np.quantile(apart, shares, method="lower"))
    rows = []
    for n in scales:
        near = steps <= n
        space = FiniteSpace(sparse.csr_array(near) if near.mean() < 0.03 else near)
        alone = np.mean(near.sum(axis=1) == 1)
        rows.append((alone, space.curvature().mean(), space.failure_rate(labels), space.failure_rate(shuffled)))
    names = ("isolated", "curvature", "failure_rate", "shuffled_failure_rate")
    curves = dict(zip(names, np.array(rows).T, strict=True))
    return {"n": scales, "samples": np.array(len(chosen)), **curves}
