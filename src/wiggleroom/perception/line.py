"""The Weber line: stimuli in (0, ∞), indiscriminable when their ratio is under w = 1 + k."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from wiggleroom._core.errors import InputError, counted, whole_number
from wiggleroom._core.exact import typed
from wiggleroom._core.types import Array
from wiggleroom.perception import coherence, laws
from wiggleroom.perception.laws import Setting, Values

# SciPy's two families of distributions share no public type, and name their methods differently.
Distribution: TypeAlias = Any

_MOST_ATOMS = 1_000_000


class _Atoms(NamedTuple):
    """The points of a discrete measure."""

    points: Array
    weights: Array


class WeberLine:
    """`measure` is a SciPy distribution on (0, ∞), continuous or discrete; distances need none.

    A classifier is given by its `threshold` γ: it has one label below γ and another from γ on (equation 11).
    Stimuli and k are read as the decimals that were typed.
    """

    def __init__(self, k: Setting = 0.02, measure: Distribution = None) -> None:
        self._law = laws.Weber.of(k)
        self.k = float(self._law.k)
        self.w = float(1 + self._law.k)
        self.measure = measure
        self._atoms: _Atoms | None = None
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
            self._atoms = self._find_atoms()

    def _find_atoms(self) -> _Atoms:
        first = self._quantile(1e-15)
        last = self._quantile(1 - 1e-15)
        family = getattr(self.measure, "dist", self.measure)
        listed = getattr(family, "xk", None)
        if listed is not None:
            shift = self.measure.support()[0] - listed[0]
            points = listed + shift
        elif last - first < _MOST_ATOMS:
            points = np.arange(first, last + 1)
        else:
            raise InputError(f"A discrete measure may have at most {_MOST_ATOMS:,} points of any weight.")
        return _Atoms(np.asarray(points, np.float64), self.measure.pmf(points))

    def neighborhood(self, x: float) -> tuple[float, float]:
        """Equation 4: the open interval of stimuli indiscriminable from x."""
        exact = typed(float(_stimuli(x)))
        w = 1 + self._law.k
        return float(exact / w), float(exact * w)

    def steps(self, x: ArrayLike, y: ArrayLike) -> Values:
        """The degrees of separation."""
        return laws.plain(self._steps(x, y))

    def gate(self, x: ArrayLike, y: ArrayLike, n: int = 1) -> Values:
        """The gated network with hard activations h (equation 5): h(wⁿx - y)·h(wⁿy - x), 1 within n steps."""
        weight = (1 + self._law.k) ** whole_number(n, "n")

        def output(a: float, b: float) -> int:
            return int(weight * typed(a) - typed(b) > 0) * int(weight * typed(b) - typed(a) > 0)

        outputs: Array = np.vectorize(output, otypes=[int])(_stimuli(x), _stimuli(y))
        return outputs[()]

    def margin(self, samples: ArrayLike, labels: ArrayLike) -> float:
        """Equation 14."""
        x = _stimuli(samples)
        labels = np.asarray(labels)
        if x.ndim != 1 or labels.shape != x.shape:
            raise InputError(f"Got {counted(x.size, 'sample')} and {counted(labels.size, 'label')}.")
        order = np.argsort(x)
        x = x[order]
        labels = labels[order]
        across = self._steps(x[:-1], x[1:])[labels[:-1] != labels[1:]]
        return laws.plain(float(across.min(initial=np.inf)))

    def latent_depth(self, x: ArrayLike, threshold: float) -> Values:
        """Definition 1."""
        return laws.plain(np.floor(laws.gaps(self._law, _stimuli(x), _stimuli(threshold))))

    def mass(self, x: ArrayLike) -> Values:
        """The measure of x's neighbourhood."""
        return self._between(_stimuli(x) / self.w, _stimuli(x) * self.w)[()]

    def coverage(self, samples: ArrayLike, n: int = 1) -> float:
        """The measure of the samples' n-fold thickening (equations 12 and 19)."""
        x = np.unique(_stimuli(samples))
        reach = self.w ** whole_number(n, "n")
        # Samples whose thickenings overlap form one run.
        opens_run = np.append(True, self._steps(x[:-1], x[1:]) > 2 * n)
        closes_run = np.roll(opens_run, -1)
        return float(self._between(x[opens_run] / reach, x[closes_run] * reach).sum())

    def coherence_bound(self, samples: ArrayLike, labels: ArrayLike, n: int = 1) -> float:
        """Corollary 1: no classifier in G_n has a higher failure rate."""
        return coherence.coherence_bound(self.margin(samples, labels), self.coverage(samples, n), n)

    def vulnerability(self, x: ArrayLike, threshold: float) -> Values:
        """The measure of x's adversarial Doppelgängers (equation 8)."""
        x = _stimuli(x)
        edge = float(_stimuli(threshold))
        closed = edge * (1 - 2e-14) if self._atoms else edge  # An atom at the threshold has the upper label.
        from_below = self._between(closed, x * self.w)
        from_above = self._between(x / self.w, edge)
        return np.where(x < edge, from_below, from_above)[()]

    def is_coherent(self, threshold: float, delta: float = 0.0, epsilon: float | None = None) -> bool:
        """Equation 7. `epsilon` is `delta` unless given, so the default asks for conceptual coherence (9)."""
        delta, epsilon = coherence.check_levels(delta, epsilon)
        return self._exposed(threshold, delta) <= epsilon + 1e-14

    def failure_rate(self, threshold: float) -> float:
        """Equation 10."""
        if self._atoms is not None:
            return coherence.failure_rate(self.vulnerability(self._atoms.points, threshold), self._atoms.weights)
        if self.is_coherent(threshold):
            return 0.0
        from scipy.optimize import brentq

        return float(brentq(lambda level: self._exposed(threshold, level) - level, 0, 1, xtol=1e-16, maxiter=500))

    def ricci(self, x: ArrayLike, y: ArrayLike) -> Values:
        """Equation 23, for indiscriminable stimuli."""
        if np.any(self._steps(x, y) > 1):
            raise InputError("The Ricci curvature is defined between Doppelgängers, and these stimuli are not.")
        return self._ricci(_stimuli(x), _stimuli(y))[()]

    def curvature(self, x: ArrayLike) -> Values:
        """Equation 24."""
        curvatures: Array = np.vectorize(self._curvature, otypes=[float])(_stimuli(x))
        return curvatures[()]

    def _steps(self, x: ArrayLike, y: ArrayLike) -> Array:
        return laws.steps_of(laws.gaps(self._law, _stimuli(x), _stimuli(y)))

    def _ricci(self, x: Values, y: Values) -> Array:
        m_x = self._between(x / self.w, x * self.w)
        m_y = self._between(y / self.w, y * self.w)
        shared = self._between(np.maximum(x, y) / self.w, np.minimum(x, y) * self.w)
        return np.asarray(m_x * (m_y - shared) + m_y * (m_x - shared))

    def _curvature(self, x: float) -> float:
        from scipy.integrate import quad

        if self._atoms is not None:
            points, weights = self._atoms
            return float((self._ricci(x, points) * weights)[self._steps(x, points) <= 1].sum())
        low, middle, high = self._cdf(np.array([x / self.w, x, x * self.w]))

        # Over the quantile, a peaked or piecewise density needs no care.
        def integrand(share: float) -> float:
            return float(self._ricci(x, self._quantile(share)))

        total = 0.0
        for start, stop in ((low, middle), (middle, high)):
            if start < stop:
                total += quad(integrand, start, stop, epsabs=0, epsrel=1e-9, limit=100, full_output=1)[0]
        return float(total)

    def _cdf(self, x: Values) -> Array:
        if self.measure is None:
            raise InputError("This needs a measure: WeberLine(k, measure=scipy.stats.halfnorm()).")
        return np.asarray(self.measure.cdf(x))

    def _between(self, low: Values, high: Values) -> Array:
        """The measure of an open interval. Its ends are rounded, so they are drawn in to leave out atoms there."""
        if self._atoms is not None:
            low = low * (1 + 1e-14)
            high = high * (1 - 1e-14)
        return np.asarray(np.maximum(self._cdf(high) - self._cdf(low), 0))

    def _exposed(self, threshold: float, delta: float) -> float:
        """The measure of the stimuli whose vulnerability exceeds delta. It rises towards the threshold."""
        if self._atoms is not None:
            exposed = self.vulnerability(self._atoms.points, threshold) > delta
            return float(self._atoms.weights[exposed].sum())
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
