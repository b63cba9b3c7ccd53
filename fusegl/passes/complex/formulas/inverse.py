"""The inverse circular and hyperbolic functions, by Kahan's formulas."""

import math

import numpy as np

from fusegl.passes.complex.formulas.algebraic import root_sizes
from fusegl.passes.complex.formulas.parts import Pair, Real, choose, either, is_zero, swapped

_HUGE = 1e9  # from here on, 1 - z² rounds to -z²
_CLOSE = 1e-17  # this near to 1, 1 + z rounds to 2


def _arcsine_parts(x: Real, y: Real) -> Pair:
    """Re sqrt(1 - z²), which with x gives the angle, and the size of the arcsine's imaginary part."""
    u, v = abs(x), abs(y)
    # sqrt(1 - u - iv) = a - ib and sqrt(1 + u + iv) = c + id, so all four are positive.
    larger, smaller = root_sizes(abs(1 - u), v)
    a, b = choose(u > 1, (smaller, larger), (larger, smaller))
    c, d = root_sizes(1 + u, v)

    is_huge = (u > _HUGE) | (v > _HUGE)
    adjacent = np.where(is_huge, v, a * c + b * d)
    # There it is log 2|z|, and |z| itself may overflow.
    sine = np.where(is_huge, np.hypot(0.5 * u, 0.5 * v), a * d + b * c)
    height = np.arcsinh(sine) + either(is_huge, math.log(2), 0, x)
    # On the imaginary axis the angle is known, even if y is NaN.
    return np.where(is_zero(x) & np.isnan(y), 1, adjacent), height


def arcsin(x: Real, y: Real) -> Pair:
    adjacent, height = _arcsine_parts(x, y)
    return np.arctan2(x, adjacent), np.copysign(height, y)


def arccos(x: Real, y: Real) -> Pair:
    adjacent, height = _arcsine_parts(x, y)
    return np.arctan2(adjacent, x), -np.copysign(height, y)


def arcsinh(x: Real, y: Real) -> Pair:
    return swapped(arcsin(y, x))


def arccosh(x: Real, y: Real) -> Pair:
    adjacent, height = _arcsine_parts(x, y)
    angle = np.arctan2(adjacent, x)
    return height, np.where(np.isnan(y), angle, np.copysign(angle, y))


def arctanh(x: Real, y: Real) -> Pair:
    """Half the logarithm of (1 + z) / (1 - z)."""
    u = abs(x)
    distance = np.hypot(1 - u, y)
    # The squared modulus of that quotient overflows beside the pole, so there its fourth root is taken.
    is_close = distance < _CLOSE
    excess = np.where(is_close, math.sqrt(2) / np.sqrt(distance) - 1, 4 * (u / distance) / distance)
    re = np.log1p(excess) * either(is_close, 1, 0.25, x)

    is_infinite = np.isinf(x) | np.isinf(y)
    re = np.where(is_infinite | is_zero(x), 0, re)
    opposite = np.where(np.isinf(y), np.copysign(1, y), y)
    adjacent = np.where(is_infinite, -np.inf, 0.5 * ((1 - u) * (1 + u) - y * y))
    return np.copysign(re, x), 0.5 * np.arctan2(opposite, adjacent)


def arctan(x: Real, y: Real) -> Pair:
    return swapped(arctanh(y, x))
