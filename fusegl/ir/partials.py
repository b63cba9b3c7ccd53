"""The partial derivatives that are too long for their records in `ops.py`.

Each takes the result and then the arguments, as `Value`s. As it is made of ops, it has derivatives too.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# It gives a factor: a `Value`, a number, or a bool `Value` for 1 and 0. None stands for 0 everywhere.
Partial = Callable[..., Any] | None

ROOT_TWO_PI = math.sqrt(2 * math.pi)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_SHIFT = 10  # from here on, the series for trigamma is exact in float64


def one(*_: Any) -> int:
    return 1


def minus_one(*_: Any) -> int:
    return -1


def _share(wins: Any, a: Any, b: Any) -> Any:
    """A tie gives each a half, as in JAX."""
    return np.where(wins, 1, np.where(a == b, a.like(0.5), 0))


def larger(y: Any, a: Any, b: Any) -> Any:
    return _share(a > b, a, b)


def smaller(y: Any, a: Any, b: Any) -> Any:
    return _share(a < b, a, b)


def unless_nan(wins: np.ufunc) -> tuple[Partial, Partial]:
    """For `fmax` and `fmin`. The second argument takes a tie, as in JAX."""

    def first(y: Any, a: Any, b: Any) -> Any:
        return wins(a, b) | np.isnan(b)

    return first, lambda y, a, b: ~first(y, a, b)


def over_square(a: Any, b: Any) -> Any:
    """a / (a² + b²), which is 0 at the origin."""
    scale = 1 / np.hypot(a, b)
    return a.chain(scale).chain(scale)


def power_base(y: Any, a: Any, b: Any) -> Any:
    return b.chain(np.power(a, b - 1))


def power_exponent(y: Any, a: Any, b: Any) -> Any:
    return y.chain(np.log(a))


def density(x: Any) -> Any:
    """Of the standard normal distribution."""
    return np.exp(x * x * -0.5) * (1 / ROOT_TWO_PI)


def gelu(y: Any, x: Any) -> Any:
    return (1 + (x * math.sqrt(0.5)).apply("erf")) * 0.5 + x.chain(density(x))


def silu(y: Any, x: Any) -> Any:
    gate = x.apply("sigmoid")
    return gate + x.chain(gate * (1 - gate))


def log_ndtr(y: Any, x: Any) -> Any:
    """Far to the left the two logarithms would cancel, so there it is Laplace's continued fraction."""
    fraction = -x
    for depth in range(12, 0, -1):
        fraction = depth / fraction - x
    return np.where(x < -10, fraction, np.exp(x * x * -0.5 - y) * (1 / ROOT_TWO_PI))


def trigamma(y: Any, x: Any) -> Any:
    """By reflection, recurrence and the asymptotic series."""
    is_left = x < 0.5
    right = np.where(is_left, 1 - x, x)
    inverse, series = 1 / (right + _SHIFT), x.like(0)
    for number in reversed(_BERNOULLI):
        series = (series + number) * (inverse * inverse)
    total = inverse * (1 + inverse * 0.5 + series)
    for step in reversed(range(_SHIFT)):
        total = total + np.square(1 / (right + step))
    return np.where(is_left, np.square(np.pi / np.sin((x - np.rint(x)) * np.pi)) - total, total)


def bessel_1(zeroth: str, sign: int) -> Partial:
    """For J1 and I1. The quotient has a series near 0."""

    def partial(y: Any, x: Any) -> Any:
        square = x * x * sign
        return x.apply(zeroth) - np.where(abs(x) < 1e-3, 0.5 + square * (1 / 16 + square * (1 / 384)), y / x)

    return partial


def i0e(y: Any, x: Any) -> Any:
    """i1e - i0e. Before i1 overflows, the difference of their asymptotic series takes over."""
    size = abs(x)
    series, zeroth, first, terms = x.like(0), 1.0, 1.0, []
    for k in range(1, 25):
        zeroth *= (2 * k - 1) ** 2 / (8 * k)
        first *= ((2 * k - 1) ** 2 - 4) / (8 * k)
        terms.append(first - zeroth)
    for term in reversed(terms):
        series = (series + term) * (1 / size)
    near = size.apply("i1") * np.exp(-size) - y
    slope = np.where(size < 20, near, series / np.sqrt(size) * (1 / ROOT_TWO_PI))
    return np.where(x >= 0, slope, -slope)
