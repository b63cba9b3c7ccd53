"""Cheaper forms of casts, choices, products and powers."""

import math
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Cast, Elementwise, Full
from fusegl.ir.shape import Shape
from fusegl.passes.rules.proposal import Proposal

_MULTIPLIED_POWER = 8  # up to here, repeated multiplication is more accurate than `power` has to be


def cheaper_form(b: Builder, proposal: Proposal) -> Node | None:
    simpler = None
    if isinstance(proposal.op, Cast):
        simpler = _cast(b, proposal)
    elif isinstance(proposal.op, Elementwise):
        simpler = _with_a_constant(b, proposal.op.name, proposal)
    return simpler if simpler and simpler.shape == proposal.shape else None


def _cast(b: Builder, proposal: Proposal) -> Node | None:
    _, (source,), shape, dtype = proposal
    if source.dtype == dtype:
        return source
    if isinstance(source.op, Cast) and _only_widens(source):
        return b.add(Cast(), source.args, shape, dtype)
    return None


def _only_widens(cast: Node) -> bool:
    return cast.dtype.kind in "iu" and np.can_cast(cast.args[0].dtype, cast.dtype)


def _with_a_constant(b: Builder, name: str, proposal: Proposal) -> Node | None:
    args = proposal.args
    if name == "where" and isinstance(args[0].op, Full):
        return args[1] if args[0].op.value else args[2]
    if name == "chain":
        return _chain(b, args[0], args[1], proposal.shape) or _chain(b, args[1], args[0], proposal.shape)
    if len(args) != 2 or not isinstance(args[1].op, Full):
        return None
    number = args[1].op.value
    if name in ("multiply", "divide") and number == 1:
        return args[0]
    if name == "divide" and _has_exact_reciprocal(number):
        return b.apply("multiply", args[0], b.full(args[1].shape, 1 / number, proposal.dtype))
    if name == "power" and args[0].shape == proposal.shape:
        return _power(b, args[0], args[1], number.item())
    return None


def _chain(b: Builder, other: Node, factor: Node, shape: Shape) -> Node | None:
    if not isinstance(factor.op, Full) or not np.isfinite(factor.op.value):
        return None
    if factor.op.value == 0:
        return b.full(shape, 0, factor.dtype)
    return b.broadcast_to(b.apply("multiply", other, b.full((), factor.op.value, factor.dtype)), shape)


def _has_exact_reciprocal(number: np.floating) -> bool:
    """A power of two that is normal in every float type, as its reciprocal is."""
    mantissa, exponent = math.frexp(number)
    return abs(mantissa) == 0.5 and abs(exponent) < 14


def _power(b: Builder, base: Node, exponent: Node, n: Any) -> Node | None:
    if not np.isfinite(n):
        return None
    if n != int(n):
        return b.apply("power_fraction", base, exponent)
    if n == 0:
        return b.full(base.shape, 1, base.dtype)
    is_float = base.dtype.kind == "f"
    # float16 would round after each step.
    if is_float and abs(n) > (2 if base.dtype.itemsize == 2 else _MULTIPLIED_POWER):
        return None
    if n < 0 and not is_float:
        return None
    if n < 0:
        base = b.apply("reciprocal", base)  # first, so that nothing overflows on the way
    result = base
    for bit in bin(abs(int(n)))[3:]:
        result = b.apply("square", result)
        if bit == "1":
            result = b.apply("multiply", result, base)
    return result
