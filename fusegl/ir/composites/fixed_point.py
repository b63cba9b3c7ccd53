"""Sums floats into bins as integers, so that the order of the atomics can't show in the result.

One pass finds the largest exponent in each bin. The next shifts the terms to that, and adds them up in int64.
"""

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites.bins import Bins
from fusegl.ir.dtypes import BOOL, INT32, INT64
from fusegl.ir.graph import Node

# These stand for exponents, above any real one. The largest in a bin wins.
_INFINITE, _MINUS_INFINITE, _NAN = range(1 << 16, (1 << 16) + 3)
_SLACK = 3  # bits, by which a long sum in floats may be off too


def float_sums(b: Builder, bins: Bins, terms: Node) -> tuple[Node, Node]:
    """Which bins have any terms, and their sums. The terms are a matrix, with a row for each slot."""
    info, growth = np.finfo(terms.dtype), (terms.shape[0] - 1).bit_length()
    bits = 62 - growth  # of a digit. With more, the sum of all could overflow.
    # All that a bin's terms lose stays within the last places of the largest.
    count = -(-(info.nmant + 1 + growth - _SLACK) // bits)

    exponent, mantissa = _parts(b, terms)
    largest = b.materialize(bins.maxima(exponent), "each term is shifted to its bin's exponent")
    own = bins.spread(largest)
    shift = b.apply("subtract", b.apply("subtract", exponent, own), b.integer(info.nmant + 1))
    is_negative = b.compare("signbit", terms)
    digits = [_digit(b, mantissa, is_negative, shift, bits, place) for place in range(1, count + 1)]
    # Where a bin has an infinity, all that matters is whether it has a positive one.
    is_infinite = b.cast(b.compare("equal", exponent, b.integer(_INFINITE)), INT64)
    digits[0] = b.apply("where", b.compare("less", own, b.integer(_INFINITE)), digits[0], is_infinite)

    sums = b.unstack(bins.sums(b.stack(digits)))
    total = b.cast(sums[-1], terms.dtype)
    for each in reversed(sums[:-1]):
        fraction = b.apply("multiply", total, b.constant(2.0**-bits, terms.dtype))
        total = b.apply("add", b.cast(each, terms.dtype), fraction)
    finite = b.apply("minimum", b.apply("maximum", largest, b.integer(1)), b.integer(2**info.nexp - 2))
    total = _times_two_to(b, total, b.apply("add", finite, b.integer(info.minexp - bits)))
    occurs = b.compare("greater", largest, b.integer(0))
    return occurs, _with_special_values(b, total, largest, b.cast(sums[0], BOOL))


def _parts(b: Builder, terms: Node) -> tuple[Node, Node]:
    """The biased exponent, which is 1 for a subnormal, and the mantissa with its leading bit, as an int64."""
    info, pattern = np.finfo(terms.dtype), b.bitcast(terms)
    top = b.cast(b.apply("right_shift", pattern, b.constant(info.nmant, pattern.dtype)), INT32)
    biased = b.apply("bitwise_and", top, b.integer(2**info.nexp - 1))
    fraction = b.apply("bitwise_and", pattern, b.constant(2**info.nmant - 1, pattern.dtype))
    normal = b.apply("bitwise_or", fraction, b.constant(2**info.nmant, pattern.dtype))
    mantissa = b.apply("where", b.cast(biased, BOOL), normal, fraction)
    special = b.apply("where", b.compare("signbit", terms), b.integer(_MINUS_INFINITE), b.integer(_INFINITE))
    special = b.apply("where", b.cast(fraction, BOOL), b.integer(_NAN), special)
    is_special = b.compare("equal", biased, b.integer(2**info.nexp - 1))
    exponent = b.apply("where", is_special, special, b.apply("maximum", biased, b.integer(1)))
    return exponent, b.cast(mantissa, INT64)


def _digit(b: Builder, mantissa: Node, is_negative: Node, shift: Node, bits: int, place: int) -> Node:
    """Of the fraction `mantissa * 2**shift`, with its sign. A shift by a negative count gives zero."""
    up = b.apply("add", shift, b.integer(bits * place))
    left = b.apply("left_shift", mantissa, b.cast(up, INT64))
    right = b.apply("right_shift", mantissa, b.cast(b.apply("negative", up), INT64))
    size = b.apply("bitwise_and", b.apply("bitwise_or", left, right), b.constant(2**bits - 1, INT64))
    return b.apply("where", is_negative, b.apply("negative", size), size)


def _times_two_to(b: Builder, x: Node, power: Node) -> Node:
    """In two steps, as the whole factor may be out of range."""
    info, integer = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    half = b.apply("right_shift", power, b.integer(1))
    for each in (half, b.apply("subtract", power, half)):
        biased = b.cast(b.apply("add", each, b.integer(info.maxexp - 1)), integer)
        x = b.apply("multiply", x, b.bitcast(b.apply("left_shift", biased, b.constant(info.nmant, integer))))
    return x


def _with_special_values(b: Builder, sums: Node, exponents: Node, has_infinity: Node) -> Node:
    infinity, minus_infinity, nan = (b.constant(each, sums.dtype) for each in (np.inf, -np.inf, np.nan))
    cases = {
        _INFINITE: infinity,
        _MINUS_INFINITE: b.apply("where", has_infinity, nan, minus_infinity),
        _NAN: nan,
    }
    for exponent, value in cases.items():
        sums = b.apply("where", b.compare("equal", exponents, b.integer(exponent)), value, sums)
    return sums
