"""Which of the user's sums take their products by `fma` on a GPU.

It may skip a product's rounding, so two products that cancel exactly in NumPy leave a rest. A program can
rely on that only where it knows the order of the terms, as in `a * b - c * d` or a stencil. So only long sums
are contracted, as they are in BLAS, and sums of squares, in which nothing cancels.
"""

from typing import NamedTuple

from fusegl.codegen.glsl.library import suits_gpu_code
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Formula
from fusegl.fusion.cost import is_rolled
from fusegl.ir.graph import Node
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import Reduce, View
from fusegl.limits import Limits


class Terms(NamedTuple):
    products: list[tuple[Expression, Expression]]
    others: list[Expression]


def contracts(node: Node, limits: Limits) -> bool:
    if not suits_gpu_code(limits) or not _is_sum(node):
        return False
    term = node.args[0]
    while isinstance(term.op, View) or (_is_sum(term) and not is_rolled(term)):
        term = term.args[0]
    if not term.applies("multiply", "square"):
        return False
    is_square = term.args[0] is term.args[-1]
    # A sum of two has NumPy's very bits.
    return is_rolled(node) or (is_square and node.args[0].shape[-1] > 2)


def _is_sum(node: Node) -> bool:
    return isinstance(node.op, Reduce) and node.op.function.name == "add" and node.dtype.kind == "f"


def terms_of(node: Node, values: list[Expression], body: Body) -> Terms:
    """Of a sum that `contracts`. The short sums inside it, such as a convolution's taps, are opened up."""
    add, multiply, square = (OPS[name].expression(node.dtype) for name in ("add", "multiply", "square"))
    terms, pending = Terms([], []), values[::-1]
    while pending:
        value = pending.pop()
        match body.definition(value):
            case Formula(template, _, operands) if template == add:
                pending += operands[::-1]
            case Formula(template, _, operands) if template in (multiply, square):
                terms.products.append((operands[0], operands[-1]))
            case _:
                terms.others.append(value)
    return terms
