"""The functions φ that count just-noticeable differences from a pixel value in [0, 1]."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import SupportsFloat, TypeAlias, overload

import numpy as np

from wiggleroom._core.errors import InputError
from wiggleroom._core.exact import typed
from wiggleroom._core.types import Array

Setting: TypeAlias = SupportsFloat | str  # a number, or its text, such as "8/255"
Values: TypeAlias = float | Array  # one number, or an array of them

# DICOM PS3.14: the index of a luminance, as a polynomial in its common logarithm.
_GSDF = (71.498068, 94.593053, 41.912053, 9.8247004, 0.28175407, -1.1878455, -0.18014349, 0.14710899, -0.017046845)
GSDF_RANGE = (0.05, 4000.0)
_LARGEST_TIED_POWER = 2200  # No ratio of two floats is a higher power of a simple fraction.


@dataclass(frozen=True)
class Weber:
    k: Fraction
    dark: Fraction = Fraction(0)

    @classmethod
    def of(cls, k: Setting, dark: Setting = 0) -> Weber:
        law = cls(typed(k, "The Weber constant k"), typed(dark, "dark"))
        if law.k <= 0:
            raise InputError(f"The Weber constant k must be positive, not {k}.")
        if law.dark < 0:
            raise InputError(f"dark must not be negative, but is {dark}.")
        return law

    def __call__(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(x + float(self.dark)) / math.log1p(self.k))

    def inverse(self, phi: Array) -> Array:
        return np.asarray(np.exp(phi * math.log1p(self.k)) - float(self.dark))

    def reaches(self, x: float, y: float, n: int) -> bool:
        """Whether φ differs by at least n, in exact arithmetic."""
        low, high = sorted(typed(value) + self.dark for value in (x, y))
        if n <= _LARGEST_TIED_POWER:
            return high >= low * (1 + self.k) ** n
        with localcontext(prec=60):
            return _logarithm(high / low) >= n * _logarithm(1 + self.k)


def _logarithm(number: Fraction) -> Decimal:
    return (Decimal(number.numerator) / number.denominator).ln()


def masking(x: Array) -> Array:
    """The integral of 1/T over grey levels, T being the luminance threshold of Chou and Li (1995)."""
    level = 255 * x
    root = np.sqrt(np.minimum(level, 127) / 127)
    dark = -254 / 17 * (root + 20 / 17 * np.log1p(-17 / 20 * root))
    return np.asarray(dark + 128 / 3 * np.log((np.maximum(level, 127) + 1) / 128))


def gsdf_index(luminance: Values) -> Array:
    return np.asarray(np.polynomial.polynomial.polyval(np.log10(luminance), _GSDF))


@dataclass(frozen=True)
class Display:
    """DICOM's index of what an sRGB display emits, between its black and its white in cd/m²."""

    black: float
    white: float

    def __call__(self, x: Array) -> Array:
        # The two pieces of sRGB meet here; at the standard's rounded 0.04045 they leave a tiny step.
        linear = np.where(x <= 0.0404482362771082, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
        return gsdf_index(self.black + (self.white - self.black) * linear)


def gaps(phi: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """|φ(x) - φ(y)|, nudged where it is within rounding of a whole number so that its floor is right.

    Weber's law settles such cases exactly. For any other φ they count as the whole number.
    """
    x, y = np.broadcast_arrays(x, y)
    a = phi(x)
    b = phi(y)
    with np.errstate(invalid="ignore"):
        apart = np.where(x == y, 0.0, np.maximum(np.abs(a - b), np.finfo(float).tiny))
        whole = np.rint(apart)
        slope = 1 / math.log1p(phi.k) if isinstance(phi, Weber) else 1
        size = np.abs(a) + np.abs(b) + slope
        doubtful = (np.abs(apart - whole) < 1e-13 * size) & (whole > 0)
    settled = whole[doubtful]
    if isinstance(phi, Weber) and len(settled):
        triples = np.stack([x[doubtful], y[doubtful], settled], axis=1)
        cases, which = np.unique(triples, axis=0, return_inverse=True)
        reached = np.array([phi.reaches(float(p), float(q), int(n)) for p, q, n in cases])
        settled = np.where(reached[which.ravel()], settled, np.nextafter(settled, 0))
    apart[doubtful] = settled
    return apart


def steps_of(gap: Values) -> Array:
    return np.where(gap > 0, np.floor(gap) + 1, 0.0)


@overload
def plain(steps: float) -> float: ...
@overload
def plain(steps: Array) -> Values: ...
def plain(steps: Values) -> Values:
    """One count of steps as an int, or inf; several as an array of floats."""
    if np.ndim(steps):
        return steps
    return int(steps) if math.isfinite(steps) else math.inf
