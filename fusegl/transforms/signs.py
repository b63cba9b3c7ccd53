"""What can be told of a value's sign from the ops that make it, whatever the data."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Cast, Constant, Full, Gather, Reduce, Surrogate, View


class Sign(IntEnum):
    ANY = 0
    NOT_NEGATIVE = 1
    SQUARES = 2  # it is made of squares, so where it is 0 any function of it is even
    POSITIVE = 3  # but for an underflow


def signs(nodes: Iterable[Node]) -> dict[Node, Sign]:
    """Each comes after its arguments."""
    found: dict[Node, Sign] = defaultdict(lambda: Sign.ANY)
    for node in nodes:
        if node.dtype.kind == "f":
            found[node] = _sign(node, [found[arg] for arg in node.args])
    return found


def _sign(node: Node, args: list[Sign]) -> Sign:
    op = node.op
    if isinstance(op, Full | Constant):
        least = np.min(op.value if isinstance(op, Full) else op.values, initial=1)
        if least == 0:
            return Sign.SQUARES
        return Sign.POSITIVE if least > 0 else Sign.ANY
    if isinstance(op, View | Gather | Cast | Surrogate):
        return args[0]
    if isinstance(op, Reduce) and op.function.name in ("add", "multiply", "maximum", "minimum"):
        return args[0]
    if node.applies("exp", "exp2", "cosh", "sigmoid", "softplus", "ndtr", "erfc"):
        return Sign.POSITIVE
    if is_even(node) or _is_inner_square(node):
        return max(args[0], Sign.SQUARES)
    if node.applies("absolute"):
        return max(args[0], Sign.NOT_NEGATIVE)
    if node.applies("sqrt", "cbrt", "reciprocal", "power"):
        return args[0]
    if node.applies("multiply", "divide", "minimum"):
        return min(args)
    if node.applies("maximum") and not min(args):
        return max(args) if max(args) is not Sign.SQUARES else Sign.NOT_NEGATIVE
    if node.applies("add", "maximum") and min(args):
        return Sign.POSITIVE if Sign.POSITIVE in args else min(args)
    return min(args[1:]) if node.applies("where") else Sign.ANY


def _is_inner_square(node: Node) -> bool:
    """As `x @ x`."""
    is_pair = isinstance(node.op, Contraction) and len(node.args) == 2 and node.args[0] is node.args[1]
    return is_pair and len(set(node.op_as(Contraction).labels)) == 1


def is_even(node: Node) -> bool:
    """Whether it is an even power of a real argument."""
    if node.applies("power"):
        return isinstance(node.args[1].op, Full) and float(node.args[1].op.value) % 2 == 0
    return node.applies("square", "multiply") and node.args[0] is node.args[-1]
