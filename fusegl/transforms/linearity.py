"""Sorts primitives by how their results depend on their arguments."""

from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.composites.cumulative import Cumulative
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.composites.selection import Partition, Select, TopK
from fusegl.ir.composites.sort import Sort
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Apply, Change, Gather, Reduce, View

EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_PIECEWISE_LINEAR = (
    *("add", "subtract", "negative", "where", "copysign", "remainder", "fmod", "ldexp"),
    *("real", "imag", "complex", "conjugate", *EXTREMES),
)


def is_product(node: Node) -> bool:
    return isinstance(node.op, Apply) and node.op.name in ("multiply", "chain")


def is_sign(node: Node, active: set[Node]) -> bool:
    """Of an active value. It has no derivative, and yet doesn't stay at 0."""
    return node.applies("sign") and node.args[0] in active


def is_curved(node: Node, active: set[Node]) -> bool:
    """False if it is linear in its active arguments, between kinks."""
    op = node.op
    if is_product(node) or isinstance(op, Contraction | Correlation):
        return sum(arg in active or is_sign(arg, active) for arg in node.args) > 1
    if isinstance(op, Apply) and op.name == "divide":
        return node.args[1] in active
    if isinstance(op, Apply) and op.name == "absolute":
        return node.args[0].dtype.kind == "c"
    if isinstance(op, Apply | Reduce | Cumulative | ScatterReduce):
        return op.function.name not in _PIECEWISE_LINEAR
    return not (op.is_linear or op.keeps_bits or rearranges(node))


def rearranges(node: Node) -> bool:
    """Whether each element of its tangent is a sum of some of its arguments', with no other factors."""
    if isinstance(node.op, Reduce | Cumulative | ScatterReduce):
        return node.op.function.name in ("add", *EXTREMES)
    return isinstance(node.op, View | Gather | Change | Sort | Partition | Select | TopK)
