"""Powers. NumPy multiplies if the exponent is a whole number below 100, and otherwise takes exp(w log z)."""

import numpy as np

from fusegl.passes.complex.formulas.algebraic import divide
from fusegl.passes.complex.formulas.exponential import exp
from fusegl.passes.complex.formulas.logarithm import log
from fusegl.passes.complex.formulas.parts import Mask, Pair, Real, choose, either, is_zero

MULTIPLIED = 100  # NumPy multiplies out a whole exponent below this


def whole_power(x: Real, y: Real, n: int) -> Pair:
    """For a constant exponent, with |n| < 100."""
    z, one = (x, y), _one(x)
    if n == 0:
        return one
    if 1 <= n <= 3:
        result = _first_powers(z)[n - 1]
    else:
        result, square = one, z
        for bit in range(abs(n).bit_length()):
            if abs(n) >> bit & 1:
                result = _product(result, square)
            square = _product(square, square)
    if n < 0:
        result = divide(*one, *result)
    of_zero = 0 if n > 0 else np.nan
    return choose(is_zero(abs(x) + abs(y)), (of_zero, of_zero), result)


def power(a: Real, b: Real, c: Real, d: Real) -> Pair:
    is_real = is_zero(d)
    is_whole = is_real & (abs(c) < MULTIPLIED) & is_zero(c - np.rint(c))
    general = exp(*_product_of_infinities((c, d), log(a, b)))
    result = choose(is_whole, _multiplied((a, b), np.where(is_whole, c, 0)), general)
    of_zero = either(np.signbit(c) | is_zero(c) | np.isnan(c), np.nan, 0, a)
    result = choose(abs(a) + abs(b) == 0, (of_zero, of_zero), result)
    return choose(is_real & is_zero(c), (1, 0), result)


def _multiplied(z: Pair, n: Real) -> Pair:
    """`whole_power`, for an exponent that only the shader knows."""
    bits = abs(n).astype(np.int32)
    one = _one(z[0])
    result, square = one, z
    # Steps that don't count are taken with 1, lest their underflows send the call to the host.
    for bit in range(MULTIPLIED.bit_length()):
        square = choose(bits >= 2**bit, square, one)
        result = choose((bits & 2**bit) != 0, _product(result, square), result)
        square = _product(square, square)
    is_negative = n <= -1
    result = choose(is_negative, divide(*one, *choose(is_negative, result, one)), result)
    for exponent, first_power in enumerate(_first_powers(z), start=1):
        result = choose(n == exponent, first_power, result)
    return result


def _one(like: Real) -> Pair:
    anything = np.isnan(like)
    return either(anything, 1, 1, like), either(anything, 0, 0, like)


def _first_powers(z: Pair) -> list[Pair]:
    """NumPy starts these from z and the others from 1, which shows in infinities and signs of zero."""
    square = _product(z, z)
    return [z, square, _product(z, square)]


def _product(z: Pair, w: Pair) -> Pair:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def _product_of_infinities(z: Pair, w: Pair) -> Pair:
    """C's product: where both parts come out as NaN, an infinite factor or term still makes it infinite."""
    (a, b), (c, d) = z, w
    re, im = _product(z, w)
    overflows = np.isinf(a * c) | np.isinf(b * d) | np.isinf(a * d) | np.isinf(b * c)
    is_lost = np.isnan(re) & np.isnan(im) & (_is_infinite(z) | _is_infinite(w) | overflows)
    direction = _product(_direction(z), _direction(w))
    re, im = choose(is_lost, direction, (re, im))
    size = either(is_lost, np.inf, 1, re)
    return re * size, im * size


def _is_infinite(z: Pair) -> Mask:
    return np.isinf(z[0]) | np.isinf(z[1])


def _direction(z: Pair) -> Pair:
    """A finite number that points as z does. NaN counts as zero, as does a finite part beside infinity."""
    is_infinite = _is_infinite(z)
    re, im = (
        np.where(is_infinite | np.isnan(part), np.copysign(either(np.isinf(part), 1, 0, part), part), part)
        for part in z
    )
    return re, im
