"""The Weber line: stimuli in (0, ∞), indiscriminable when their ratio is under w = 1 + k."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError, whole_number
from wiggleroom._core.exact import typed
from wiggleroom._core.types import Array
from wiggleroom.perception import coherence, laws

_MOST_ATOMS = 1_000_000


class WeberLine:
    """`measure` is a SciPy distribution on (0, ∞), continuous or discrete; distances need none.

    A classifier is given by its `threshold` γ: it has one label below γ and another from γ on (equation 11).
    Stimuli and k are read as the decimals that were typed.
    """

    def __init__(self, k: Any = 0.02, measure: Any = None) -> None:
        self._law = laws.Weber.of(k)
        self.k = float(self._law.k)
        self.w = float(1 + self._law.k)
        self.measure = measure
        self._atoms: tuple[Array, Array] | None = None
        if measure is None:
            return
        if not hasattr(measure, "cdf") or not np.isfinite(measure.cdf(1.0)):
            raise InputError("The measure must be a SciPy distribution with valid parameters.")
        if measure.cdf(0.0) > 1e-12:
            raise InputError(
                f"The measure must lie on (0, inf), but has {measure.cdf(0.0):.3g} of its mass at or below 0."
            )
        self._quantile = measure.ppf if hasattr(measure, "ppf") else measure.icdf
        if hasattr(measure, "pmf") and measure.pmf(self._quantile(0.5)) > 0:
            first = self._quantile(1e-15)
            last = self._quantile(1 - 1e-15)
            points = getattr(getattr(measure, "dist", measure), "xk", None)
            if points is None and not last - first < _MOST_ATOMS:
                raise InputError(f"A discrete measure may have at most {_MOST_ATOMS:,} points of any weight.")
            points = np.arange(first, last + 1) if points is None else points + (measure.support()[0] - points[0])
            self._atoms = np.asarray(points, np.float64), measure.pmf(points)

    def neighborhood(self, x: float) -> tuple[float, float]:
        """Equation 4: the open interval of stimuli indiscriminable from x."""
        exact = typed(float(_stimuli(x)))
        w = 1 + self._law.k
        return float(exact / w), float(exact * w)

    def steps(self, x: ArrayLike, y: ArrayLike) -> Any:
        """The degrees of separation."""
        return laws.plain(laws.steps_of(laws.gaps(self._law, _stimuli(x), _stimuli(y))))

    def gate(self, x: ArrayLike, y: ArrayLike, n: int = 1) -> Any:
        """The gated network with hard activations h (equation 5): h(wⁿx - y)·h(wⁿy - x), 1 within n steps."""
        weight = (1 + self._law.k) ** whole_number(n, "n")

        def output(a: float, b: float) -> int:
            return int(weight * typed(a) - typed(b) > 0) * int(weight * typed(b) - typed(a) > 0)

        return np.vectorize(output, otypes=[int])(_stimuli(x), _stimuli(y))[()]

    def margin(self, samples: ArrayLike, labels: ArrayLike) -> Any:
        """Equation 14."""
        x = _stimuli(samples)
        labels = np.asarray(labels)
        if x.ndim != 1 or labels.shape != x.shape:
            raise InputError(f"There are {x.size:,} samples and {labels.size:,} labels.")
        x, labels = x[np.argsort(x)], labels[np.argsort(x)]
        return laws.plain(self.steps(x[:-1], x[1:])[labels[:-1] != labels[1:]].min(initial=np.inf))

    def latent_depth(self, x: ArrayLike, threshold: float) -> Any:
        """Definition 1."""
        return laws.plain(np.floor(laws.gaps(self._law, _stimuli(x), _stimuli(threshold))))

    def mass(self, x: ArrayLike) -> Any:
        """The measure of x's neighbourhood."""
        return self._between(_stimuli(x) / self.w, _stimuli(x) * self.w)[()]

    def coverage(self, samples: ArrayLike, n: int = 1) -> float:
        """The measure of the samples' n-fold thickening (equations 12 and 19)."""
        x = np.unique(_stimuli(samples))
        reach = self.w ** whole_number(n, "n")
        starts = np.append(True, self.steps(x[:-1], x[1:]) > 2 * n)
        return float(self._between(x[starts] / reach, x[np.roll(starts, -1)] * reach).sum())

    def coherence_bound(self, samples: ArrayLike, labels: ArrayLike, n: int = 1) -> float:
        """Corollary 1: no classifier in G_n has a higher failure rate."""
        return coherence.coherence_bound(self.margin(samples, labels), self.coverage(samples, n), n)

    def vulnerability(self, x: ArrayLike, threshold: float) -> Any:
        """The measure of x's adversarial Doppelgängers (equation 8)."""
        x = _stimuli(x)
        edge = float(_stimuli(threshold))
        closed = edge * (1 - 2e-14) if self._atoms else edge  # An atom at the threshold has the upper label.
        return np.where(x < edge, self._between(closed, x * self.w), self._between(x / self.w, edge))[()]

    def is_coherent(self, threshold: float, delta: float = 0.0, epsilon: float | None = None) -> bool:
        """Equation 7. `epsilon` is `delta` unless given, so the default asks for conceptual coherence (9)."""
        delta, epsilon = coherence.check_levels(delta, epsilon)
        return self._exposed(threshold, delta) <= epsilon + 1e-14

    def failure_rate(self, threshold: float) -> float:
        """Equation 10."""
        if self._atoms is not None:
            return coherence.failure_rate(self.vulnerability(self._atoms[0], threshold), self._atoms[1])
        if self.is_coherent(threshold):
            return 0.0
        from scipy.optimize import brentq

        return float(brentq(lambda level: self._exposed(threshold, level) - level, 0, 1, xtol=1e-16, maxiter=500))

    def ricci(self, x: ArrayLike, y: ArrayLike) -> Any:
        """Equation 23, for indiscriminable stimuli."""
        if np.any(self.steps(x, y) > 1):
            raise InputError("The Ricci curvature is defined between Doppelgängers, and these stimuli are not.")
        return self._ricci(_stimuli(x), _stimuli(y))[()]

    def curvature(self, x: ArrayLike) -> Any:
        """Equation 24."""
        return np.vectorize(self._curvature, otypes=[float])(_stimuli(x))[()]

    def _ricci(self, x: Any, y: Any) -> Array:
        m_x = self._between(x / self.w, x * self.w)
        m_y = self._between(y / self.w, y * self.w)
        shared = self._between(np.maximum(x, y) / self.w, np.minimum(x, y) * self.w)
        return np.asarray(m_x * (m_y - shared) + m_y * (m_x - shared))

    def _curvature(self, x: float) -> float:
        from scipy.integrate import quad

        if self._atoms is not None:
            points, weights = self._atoms
            return float((self._ricci(x, points) * weights)[self.steps(x, points) <= 1].sum())
        low, middle, high = self._cdf(np.array([x / self.w, x, x * self.w]))
        # Over the quantile, a peaked or piecewise density needs no care.
        halves = (
            quad(lambda u: self._ricci(x, self._quantile(u)), a, b, epsabs=0, epsrel=1e-9, limit=100, full_output=1)[0]
            for a, b in ((low, middle), (middle, high))
            if a < b
        )
        return float(sum(halves))

    def _cdf(self, x: Any) -> Any:
        if self.measure is None:
            raise InputError("This needs a measure: WeberLine(k, measure=scipy.stats.halfnorm()).")
        return self.measure.cdf(x)

    def _between(self, low: Any, high: Any) -> Array:
        """The measure of an open interval. Its ends are rounded, so they are drawn in to leave out atoms there."""
        if self._atoms is not None:
            low = low * (1 + 1e-14)
            high = high * (1 - 1e-14)
        return np.asarray(np.maximum(self._cdf(high) - self._cdf(low), 0))

    def _exposed(self, threshold: float, delta: float) -> float:
        """The measure of the stimuli whose vulnerability exceeds delta. It rises towards the threshold."""
        if self._atoms is not None:
            return float(self._atoms[1][self.vulnerability(self._atoms[0], threshold) > delta].sum())
        at = self._cdf(float(_stimuli(threshold)))
        start = _turning(lambda x: self._cdf(x * self.w) - at > delta, threshold / self.w, threshold)
        stop = _turning(lambda x: at - self._cdf(x / self.w) <= delta, threshold, threshold * self.w)
        return float(self._between(start, stop))


def _turning(holds: Callable[[Array], Array], low: float, high: float) -> float:
    """Where a condition that fails at first and then holds turns, within [low, high]."""
    for _ in range(7):
        grid = np.linspace(low, high, 257)
        first = int(np.append(holds(grid[:-1]), True).argmax())
        low = grid[max(first - 1, 0)]
        high = grid[first]
    return float(high)


def _stimuli(x: ArrayLike) -> Array:
    values = np.asarray(x, np.float64)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError("Stimuli on the Weber line must be positive and finite.")
    return values
