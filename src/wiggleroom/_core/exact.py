"""Numbers as they were typed, and intervals for sampled shares."""

from __future__ import annotations

from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from wiggleroom._core.errors import InputError


def typed(value: Any, name: str = "A setting") -> Fraction:
    """The fraction that a number stands for: 0.02 is 1/50, and both "8/255" and 8 / 255 are 8/255."""
    try:
        if isinstance(value, str):
            over, bar, under = value.replace(" ", "").partition("/")
            for part in (over, under or "1"):
                float(part).as_integer_ratio()  # Refuses 1e999999999 before it is expanded.
            return Fraction(over) / Fraction(under if bar else 1)
        if isinstance(value, Rational):
            return Fraction(int(value.numerator), int(value.denominator))
        if isinstance(value, np.float32):
            return Fraction(str(value))
        simple = Fraction(float(value)).limit_denominator(65535)
        return simple if float(simple) == value else Fraction(repr(float(value)))
    except (ValueError, TypeError, OverflowError, ZeroDivisionError):
        raise InputError(f"{name} must be a finite number or a fraction such as 8/255, not {value!r}.") from None


def shortest_text(number: Fraction) -> str:
    """The shortest text that `typed` reads as this number."""
    decimal = repr(float(number)).removesuffix(".0")
    return decimal if Fraction(decimal) == number else str(number)


def clopper_pearson(hits: int, trials: int) -> list[float]:
    """The exact 95% interval of a binomial share."""
    from scipy.special import betaincinv

    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0.0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1.0
    return [float(low), float(high)]
