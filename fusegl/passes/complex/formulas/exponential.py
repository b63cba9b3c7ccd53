"""The exponential, and the hyperbolic and circular functions that are made of it."""

import math

import numpy as np

from fusegl.passes.complex.formulas.parts import Pair, Real, choose, either, is_zero, swapped


def _highest(x: Real) -> int:
    """The last whole number whose exponential is finite.

    Beyond it e^x is taken as two factors, since its product with a sine may still be finite.
    """
    return int(math.log(np.finfo(x.dtype).max))


def exp(x: Real, y: Real) -> Pair:
    highest = _highest(x)
    is_high = x > highest
    size = np.exp(np.where(is_high, x - highest, x))
    rest = either(is_high, math.exp(highest), 1, x)
    re, im = np.cos(y) * size * rest, np.sin(y) * size * rest

    # Zero and infinity need no angle.
    has_no_angle = ~np.isfinite(y)
    re = np.where(has_no_angle & np.isinf(x), size, re)
    stays_real = is_zero(y) | (has_no_angle & (x == -np.inf))
    return re, np.where(stays_real, np.copysign(0, y), im)


def exp2(x: Real, y: Real) -> Pair:
    return exp(x * math.log(2), y * math.log(2))


def expm1(x: Real, y: Real) -> Pair:
    half_sine = np.sin(y * 0.5)
    return np.expm1(x) * np.cos(y) - 2 * half_sine * half_sine, np.exp(x) * np.sin(y)


def _hyperbolic(x: Real) -> tuple[Real, Real, Real]:
    """sinh x and cosh x, and a factor that both have yet to be multiplied by."""
    highest = _highest(x)
    is_high = abs(x) > highest
    excess = np.expm1(np.where(is_high, abs(x) - highest, abs(x)))
    grown = excess + 1
    usual = 0.5 * (excess + excess / grown), 0.5 * (grown + np.reciprocal(grown))
    odd, even = choose(is_high, (grown, grown), usual)
    return np.copysign(odd, x), even, either(is_high, math.exp(highest) / 2, 1, x)


def sinh(x: Real, y: Real) -> Pair:
    odd, even, rest = _hyperbolic(x)
    re, im = np.cos(y) * odd * rest, np.sin(y) * even * rest
    has_no_angle = ~np.isfinite(y)
    re = np.where(has_no_angle & np.isinf(x), np.inf, re)
    return np.where(has_no_angle & is_zero(x), x, re), np.where(is_zero(y), y, im)


def cosh(x: Real, y: Real) -> Pair:
    odd, even, rest = _hyperbolic(x)
    re, im = np.cos(y) * even * rest, np.sin(y) * odd * rest
    re = np.where(np.isinf(x) & ~np.isfinite(y), np.inf, re)
    # On the axes it is real, even if the other factor is infinite or NaN.
    im = np.where(np.isnan(im) & is_zero(x), 0, im)
    return re, np.where(np.isnan(im) & is_zero(y), np.where(x < -1, -y, y), im)


def tanh(x: Real, y: Real) -> Pair:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), with 4 e^(-2|x|) taken into both."""
    exponent = -2 * abs(x)
    decay, shortfall = np.exp(exponent), -np.expm1(exponent)
    cosine = np.cos(y)
    weighted = 4 * decay * cosine
    divisor = shortfall * shortfall + weighted * cosine
    re, im = shortfall * (1 + decay) / divisor, weighted / divisor * np.sin(y)

    re = np.where(np.isinf(x) | is_zero(x), shortfall, re)
    stays_real = is_zero(y) | (np.isinf(x) & ~np.isfinite(y))
    return np.copysign(re, x), np.where(stays_real, np.copysign(0, y), im)


def sin(x: Real, y: Real) -> Pair:
    return swapped(sinh(y, x))


def cos(x: Real, y: Real) -> Pair:
    return cosh(-y, x)


def tan(x: Real, y: Real) -> Pair:
    return swapped(tanh(y, x))
