"""Quotients, moduli and square roots."""

import numpy as np

from fusegl.passes.complex.formulas.parts import Pair, Real, choose, either, is_zero


def divide(a: Real, b: Real, c: Real, d: Real) -> Pair:
    """Smith's method, rounded as NumPy rounds it."""
    is_wide = abs(c) >= abs(d)
    larger, smaller = choose(is_wide, (c, d), (d, c))
    first, second = choose(is_wide, (a, b), (b, a))
    ratio = smaller / larger
    turned = first * ratio
    re, im = first + second * ratio, np.where(is_wide, second - turned, turned - second)

    by_zero = is_wide & (larger == 0)
    re, im = choose(by_zero, (a, b), (re, im))
    divisor = np.where(by_zero, 0, larger + smaller * ratio)
    # The reciprocal of a huge divisor would be subnormal.
    shrink = either(abs(divisor) > 1 / np.finfo(a.dtype).tiny, 0.25, 1, a)
    scale = np.reciprocal(divisor * shrink)
    return re * scale * shrink, im * scale * shrink


def reciprocal(x: Real, y: Real) -> Pair:
    is_wide = abs(x) >= abs(y)
    larger, smaller = choose(is_wide, (x, y), (y, x))
    ratio = smaller / larger
    divisor = larger + smaller * ratio
    return np.where(is_wide, 1, ratio) / divisor, -np.where(is_wide, ratio, 1) / divisor


def absolute(x: Real, y: Real) -> Real:
    return np.hypot(x, y)


def sign(x: Real, y: Real) -> Pair:
    size = np.hypot(x, y)
    vanishes = size == 0
    divisor = np.where(vanishes, 1, size)
    finite = choose(vanishes, (0, 0), (x / divisor, y / divisor))
    # NumPy puts an infinite number on an axis, if only one part is infinite.
    on_axis = choose(np.isinf(x), (np.copysign(1, x), 0), (0, np.copysign(1, y)))
    infinite = choose(np.isinf(x) & np.isinf(y), (np.nan, np.nan), on_axis)
    return choose(np.isinf(size), infinite, finite)


def sqrt(x: Real, y: Real) -> Pair:
    larger, smaller = root_sizes(abs(x), abs(y))
    re, im = choose(np.signbit(x), (smaller, larger), (larger, smaller))
    return re, np.copysign(im, y)


def root_sizes(x: Real, y: Real) -> Pair:
    """The square root in the first quadrant, where nothing cancels. Its real part is the larger."""
    # In these units the sum neither overflows nor is subnormal. The root of half of either is exact.
    is_large = (x > 2.0**-50) | (y > 2.0**-50)
    unit = either(is_large, 8, 2.0**-55, x)
    u, v = x / unit, y / unit
    larger = np.sqrt(u + np.hypot(u, v)) * either(is_large, 2, 2.0**-28, x)
    smaller = y / np.where(is_zero(larger), 1, 2 * larger)
    return choose(np.isinf(y), (y, y), (larger, smaller))
