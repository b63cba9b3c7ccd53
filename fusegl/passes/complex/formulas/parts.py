"""What the formulas share."""

from typing import Any, TypeAlias

import numpy as np

from fusegl.ir.value import Value

Real: TypeAlias = Any  # a Value or an array, of float32 or float64
Mask: TypeAlias = Any  # the same, of bools
Pair: TypeAlias = tuple[Real, Real]


def either(condition: Mask, first: float, second: float, like: Real) -> Real:
    """One of two numbers, in the dtype of `like`."""
    return np.where(condition, like.dtype.type(first), like.dtype.type(second))


def choose(condition: Mask, first: Pair, second: Pair) -> Pair:
    return np.where(condition, first[0], second[0]), np.where(condition, first[1], second[1])


def is_zero(x: Real) -> Mask:
    """`x == 0`, for where it does no harm to take a subnormal number for zero.

    fusion/underflow.py watches a comparison with zero, and then tiny values send a call to the host.
    """
    if not isinstance(x, Value):
        return x == 0
    return Value(x.builder, x.builder.compare("iszero", x.node))


def swapped(z: Pair) -> Pair:
    """i conj(z). Before and after an odd function, it turns a hyperbolic one into a circular one."""
    return z[1], z[0]
