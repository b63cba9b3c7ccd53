"""Products of floats that overflow and vanish where NumPy's do, which multiplies from left to right.

In any other grouping, a part may leave the range although no running product does. So the exponents are
kept apart, as integers.
"""

from typing import NamedTuple

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import prefixes
from fusegl.ir.dtypes import BOOL, INT32, UINT32
from fusegl.ir.graph import Node

_NEVER = np.iinfo(UINT32).max


class Scaled(NamedTuple):
    """mantissa * 2**exponent. The mantissa is from 0.5 to 1 in size, or is zero, infinite or NaN."""

    mantissa: Node
    exponent: Node

    def times(self, b: Builder, other: "Scaled") -> "Scaled":
        exponent = b.apply("add", self.exponent, other.exponent)
        return scaled(b, b.apply("multiply", self.mantissa, other.mantissa), exponent)

    def value(self, b: Builder) -> Node:
        return b.apply("ldexp", self.mantissa, self.exponent, dtype=self.mantissa.dtype)


def scaled(b: Builder, x: Node, exponent: Node | None = None) -> Scaled:
    own = b.apply("frexp_exponent", x, dtype=INT32)
    return Scaled(b.apply("frexp_mantissa", x), b.apply("add", exponent, own) if exponent else own)


def cumulative_product(b: Builder, factors: Node) -> Node:
    """Along the last axis."""
    levels = [scaled(b, factors)]
    while levels[-1].mantissa.shape[-1] > prefixes.BLOCK:
        mantissa, exponent = levels[-1]
        levels.append(
            scaled(b, prefixes.totals(b, "multiply", mantissa), prefixes.totals(b, "add", exponent))
        )
    # A result has at most 71 of these mantissas as factors, so it is still a normal number.
    mantissa = prefixes.prefixes(b, "multiply", [level.mantissa for level in levels])
    exponent = prefixes.prefixes(b, "add", [level.exponent for level in levels])
    return _saturated(b, scaled(b, mantissa, exponent))


def _saturated(b: Builder, products: Scaled) -> Node:
    """Once one is infinite or zero, later factors can only change its sign or make it NaN."""
    value, dtype = products.value(b), products.mantissa.dtype
    shape, limits = value.shape, np.finfo(dtype)
    is_infinite = b.compare("isinf", value)
    # By the exponent, as a device may take a subnormal value for zero.
    is_tiny = b.compare("less", products.exponent, b.integer(limits.minexp - limits.nmant))
    is_zero = b.apply("bitwise_or", is_tiny, b.apply("invert", b.cast(products.mantissa, BOOL)))
    # Twice the position, and one more for infinity: the least tells both where and which.
    twice = b.apply("multiply", b.cast(b.positions(shape), UINT32), b.constant(2, UINT32))
    code = b.apply("add", twice, b.cast(is_infinite, UINT32))
    code = b.apply("where", b.apply("bitwise_or", is_infinite, is_zero), code, b.constant(_NEVER, UINT32))
    first = b.reshape(b.reduce("minimum", code, _NEVER), (*shape[:-1], 1))
    overflowed = b.cast(b.apply("bitwise_and", first, b.constant(1, UINT32)), BOOL)
    end = b.apply("where", overflowed, b.constant(np.inf, dtype), b.constant(0, dtype))
    is_past = b.compare("greater", twice, first)
    return b.apply("where", is_past, b.apply("multiply", products.mantissa, end), value)
