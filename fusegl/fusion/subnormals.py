"""Which of a graph's values may be subnormal, or may be zero in place of one."""

from collections.abc import Collection

import numpy as np

from fusegl.artifact import GAIN
from fusegl.fusion.ranges import ranges
from fusegl.ir.composites.cumulative import Cumulative
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.dtypes import BOOL, FLOAT16
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Bitcast, Carry, Cast, Full, HostCall, Reduce

# As in glsl/underflow.glsl.
NORMAL = 2.0**-126
FAINT = 2.0**-100  # from here on, a lost subnormal doesn't show in a sum's digits
SMALL = 2.0**-63  # from here on, a product of two numbers is normal

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
PRODUCTS = ("multiply", "chain")
SINGULAR = ("logit", "ndtri", "gamma", "gammaln", "digamma")  # at zero
# A tiny operand doesn't make their results tiny.
FORGETFUL = {"exp", "exp2", "sigmoid", "softplus", "cos", "cosh", "arccos", "log", "log2", "log10", "sign"}
FORGETFUL |= {*SINGULAR, "erfc", "ndtr", "log_ndtr", "i0", "i0e", "j0"}
LOG_SUMS = ("logaddexp", "logaddexp2")
EXPONENTIALS = ("exp", "exp2", "sigmoid", "softplus", "silu", "gelu", "ndtr", *LOG_SUMS)
IN_BASE_2 = ("exp2", "logaddexp2")
SHRINKERS = {"divide", "reciprocal", "power", "power_fraction", "ldexp", "arctan2"}
SHRINKERS |= {"erfc", "log_ndtr", "gamma", "elu"}
_CHOICES = ("maximum", "minimum", "fmax", "fmin")
_SIGNS = ("absolute", "negative", "copysign")


class Subnormals:
    def __init__(self, graph: Graph, flushed: Collection[np.dtype]) -> None:
        """`flushed` are the dtypes whose subnormals the device takes for zero."""
        self._flushed, self.ranges = flushed, ranges(graph)
        self.doubtful: set[Node] = set()  # where a zero may stand for a subnormal
        self.verbatim: set[Node] = set()  # where the caller's subnormals may stand
        for node in graph.nodes:
            if is_float(node) and self._may_be_flushed(node):
                self.doubtful.add(node)
            if node.dtype in flushed and self._may_be_verbatim(node):
                self.verbatim.add(node)

    def _may_be_flushed(self, node: Node) -> bool:
        if not node.args or (node.applies("add", "subtract") and any(map(is_sizeable, node.args))):
            return False
        floors = (arg for arg in node.args if is_normal(arg) and arg.op_as(Full).value > 0)
        if node.applies("maximum", "fmax") and any(floors):
            return False
        if any(arg in self.doubtful for arg in origins(node)):
            return True
        if isinstance(node.op, Cast):
            narrows = node.dtype.itemsize < node.args[0].dtype.itemsize
            return node.dtype in self._flushed and is_float(node.args[0]) and narrows
        is_exact = _moves(node) or node.applies("sqrt") or isinstance(node.op, HostCall)
        return node.dtype in self._flushed and (isinstance(node.op, Carry) or not is_exact)

    def _may_be_verbatim(self, node: Node) -> bool:
        if isinstance(node.op, Full):
            return node.op.value != 0 and not is_normal(node)
        hands_on = keeps_size(node) and any(arg in self.verbatim for arg in origins(node))
        return hands_on or may_give_subnormals(node) or isinstance(node.op, Carry)

    def are_compared_by(self, node: Node) -> bool:
        """Whether it may compare the caller's. Against a normal constant, one compares as zero does."""
        is_test = isinstance(node.op, Cast) and node.dtype == BOOL
        compares = is_test or node.applies(*COMPARISONS, *_CHOICES) or reduces(node, *_CHOICES)
        return compares and not self.verbatim.isdisjoint(node.args) and not any(map(is_normal, node.args))


def reduces(node: Node, *names: str) -> bool:
    return isinstance(node.op, Reduce) and node.op.function.name in names


def _moves(node: Node) -> bool:
    """Whether it hands on an operand's bits."""
    keeps_bits = node.op.keeps_bits or isinstance(node.op, Bitcast)
    return keeps_bits or node.applies("where", *_CHOICES) or reduces(node, *_CHOICES)


def keeps_size(node: Node) -> bool:
    return _moves(node) or node.applies(*_SIGNS)


def is_square(node: Node) -> bool:
    return node.applies("square", *PRODUCTS) and node.args[0] is node.args[-1]


def combines_many(node: Node, *names: str) -> bool:
    return isinstance(node.op, Reduce | Cumulative | ScatterReduce) and node.op.function.name in names


def multiplies_many(node: Node) -> bool:
    return combines_many(node, "multiply")


def may_give_subnormals(node: Node) -> bool:
    """On any device, as no shader's arithmetic makes it."""
    is_foreign = not node.args or isinstance(node.op, HostCall | LibraryFunction)
    return is_foreign or node.applies("nextafter", "spacing")


def is_float(node: Node) -> bool:
    """float16 is computed in float32, far from its subnormals."""
    return node.dtype.kind == "f" and node.dtype != FLOAT16


def is_sizeable(node: Node, least: float = FAINT) -> bool:
    """Whether it is a constant of at least this size, or NaN."""
    return isinstance(node.op, Full) and not abs(float(node.op.value)) < least


def is_normal(node: Node) -> bool:
    return is_sizeable(node, NORMAL)


def is_huge(node: Node) -> bool:
    return isinstance(node.op, Full) and abs(float(node.op.value)) > GAIN


def origins(node: Node) -> tuple[Node, ...]:
    """The arguments that its value comes from."""
    if isinstance(node.op, Bitcast) and node.dtype.kind == "f":
        return _floats_behind(node)
    return node.args[:1] if node.ends_loop else node.args


def _floats_behind(bitcast: Node) -> tuple[Node, ...]:
    """Those whose bits it is made from, as in a sort."""
    found: list[Node] = []
    seen, pending = set(), list(bitcast.args)
    while pending:
        if (node := pending.pop()) not in seen and node.dtype.kind != "f":
            seen.add(node)
            if isinstance(node.op, Bitcast):
                found += node.args
            else:
                pending += node.args
    return tuple(found)
