"""Logarithms."""

import math

import numpy as np

from fusegl.passes.complex.formulas.parts import Pair, Real, choose, either

_SHIFT = 54  # so many bits make any subnormal number normal


def log(x: Real, y: Real) -> Pair:
    return _log_modulus(abs(x), abs(y)), np.arctan2(y, x)


def log2(x: Real, y: Real) -> Pair:
    re, im = log(x, y)
    return re * math.log2(math.e), im * math.log2(math.e)


def log10(x: Real, y: Real) -> Pair:
    re, im = log(x, y)
    return re * math.log10(math.e), im * math.log10(math.e)


def log1p(x: Real, y: Real) -> Pair:
    """As in NumPy, the real part is no more accurate near zero than 1 + x is."""
    return np.log(np.hypot(x + 1, y)), np.arctan2(y, x + 1)


def _log_modulus(x: Real, y: Real) -> Real:
    """Near the unit circle it comes from x² + y² - 1, as the rounding of the modulus would be all of it."""
    is_huge, is_tiny = x + y > 2.0**100, x + y < 2.0**-100
    scale = np.where(is_huge, 0.5, either(is_tiny, 2.0**_SHIFT, 1, x))
    offset = np.where(is_huge, math.log(2), either(is_tiny, -_SHIFT * math.log(2), 0, x))
    modulus = np.hypot(x * scale, y * scale)

    excess = _excess(*choose(x > math.sqrt(0.5), (x, y), (y, x)))
    square = 1 + excess
    is_near = abs(excess) < 0.75
    logarithm = np.log(np.where(is_near, square, modulus))
    lost = excess - (square - 1)
    return np.where(is_near, 0.5 * (logarithm + lost), logarithm + offset)


def _excess(larger: Real, smaller: Real) -> Real:
    """larger² + smaller² - 1. If the whole cancels, this order makes each step exact."""
    first, first_error = _exact_square(larger)
    second, second_error = _exact_square(smaller)
    rounded = np.where(first < 0.5, (first - 0.5) + (second - 0.5), (first - 1) + second)
    return rounded + first_error + second_error


def _exact_square(x: Real) -> Pair:
    """The rounded square and what it lacks, by Dekker's product: the halves of x multiply exactly."""
    stretched = x * (2.0 ** (np.finfo(x.dtype).nmant // 2 + 1) + 1)
    high = stretched - (stretched - x)
    low = x - high
    square = x * x
    return square, (high * high - square) + 2 * high * low + low * low
