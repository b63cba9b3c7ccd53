"""Has a program computed twice, to learn whether its underflows matter.

The device rounds them to zero, and the *twin* lifts them to a small normal number. NumPy's subnormals lie in
between, so where the two agree, it does too. Where they don't, a check fails.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import add

import networkx as nx
import numpy as np

from fusegl.errors import Underflow
from fusegl.fusion.growth import is_gradual, is_state, may_vanish, multiplies_many, seeds
from fusegl.fusion.subnormals import EXPONENTIALS, PRODUCTS, is_determinant, is_float
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.composites.cumulative import Cumulative
from fusegl.ir.composites.keys import to_words
from fusegl.ir.dtypes import BOOL, FLOAT32
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.loops import carries_needed, nexts_of
from fusegl.ir.ops import OPS
from fusegl.ir.primitives import Carry, Check, LoopEnd, Reduce
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import has_padding
from fusegl.ir.value import Value

# In multiples of the least normal number. A lifted sum is far above a lifted product, so that a step of
# decay doesn't take it past zero. A difference has to be far above what many lifts add up to.
_SUM = 2.0**26
_WITH_LOOPS = 2.0**6, 2.0**66  # a product, and a difference
_WITHOUT_LOOPS = 2.0**20, 2.0**50
_GOLDEN = 0x61C88647  # Fibonacci hashing


def with_twin(graph: Graph, flushed: Collection[np.dtype], *, doubles: bool) -> Graph:
    """The same graph if it has no seeds."""
    # To lift a loop's state would be to go through all of it at each step. What goes into it is lifted.
    lifted = [node for node in seeds(graph, flushed) if not is_state(node)]
    if not lifted:
        return graph
    b = Rewriter()
    twins = _Twins(b, graph, lifted, doubles)
    b.rewrite(graph, twins.rule)
    for output in b.graph.outputs:
        if output in twins.of:
            b.line = output.line
            bad = twins.differs(output).node
            b.add(Check(Underflow, "a small value that later steps magnify"), (bad,), bad.shape, BOOL)
    return b.graph


def _reached(graph: Graph, sources: list[Node]) -> set[int]:
    """The ids of these and of all that depends on them, in this iteration or a later one."""
    dag = graph.to_networkx()
    dag.add_edges_from((value.id, carry.id) for carry, value in nexts_of(graph.nodes).items())
    return {each for layer in nx.bfs_layers(dag, [node.id for node in sources]) for each in layer}


class _Twins:
    def __init__(self, b: Rewriter, old: Graph, lifted: list[Node], doubles: bool) -> None:
        self._b, self._seeds, self._doubles = b, set(lifted), doubles
        self._reached = _reached(old, lifted)
        numbers = (node.op.number for node in old.nodes if isinstance(node.op, Carry))
        has_loops = any(node.loop for node in old.nodes)
        self._product, self._difference = _WITH_LOOPS if has_loops else _WITHOUT_LOOPS
        self._free_numbers = count(max(numbers, default=0) + 1)
        self.of: dict[Node, Node] = {}  # the twins of the new nodes

    def rule(self, b: Rewriter, old: Node) -> Node:
        """A twin follows its node at once, as a loop's whole body has to come before its ends."""
        node = b.copy(old)
        if old.id in self._reached and old.op.has_values:
            twin = self._copy(node)
            self.of[node] = self._lifted(twin) if old in self._seeds else twin
        return node

    def _copy(self, node: Node) -> Node:
        op, args = node.op, tuple(self.of.get(arg, arg) for arg in node.args)
        if isinstance(op, Carry):
            op = replace(op, number=next(self._free_numbers))
        elif isinstance(op, LoopEnd):
            args = self._ending(Ending.of(node.args)).args
        elif args == node.args:
            return node
        return self._b.add(op, args, node.shape, node.dtype)

    def _ending(self, own: Ending) -> Ending:
        """The twin takes as many steps as the program does, or it might never end."""
        nexts = dict(own.nexts)
        for carry in filter(self.of.__contains__, own.nexts):
            nexts[self.of[carry]] = self.of.get(nexts[carry], nexts[carry])
        subject = self.of.get(own.subject, own.subject)
        first = min(node.id for node in (own.step, *nexts))
        needed = carries_needed(self._b.graph.nodes[first:], nexts)
        return own._replace(subject=subject, nexts=needed(subject, own.control))

    def _lifted(self, node: Node) -> Node:
        value, height, causes = Value(self._b, node), self._product, node.args
        if may_vanish(node):
            is_nonzero = self._is_truly_nonzero(node)
        elif multiplies_many(node):
            is_nonzero, causes = self._has_no_zero_factor(node), (self._sum_of_factors(node),)
        elif is_determinant(node):  # nothing tells its true zeros from the others
            is_nonzero, causes = np.isfinite(value), ()
        elif isinstance(node.op, Contraction | Correlation) and node.dtype in [a.dtype for a in node.args]:
            scaled, scale = self._scaled_up(node)
            value, height, causes = Value(self._b, scaled) * (1 / scale), _SUM, (scaled,)
            is_nonzero = ~self._is_zero(scaled)
        else:
            # A given subnormal has to be compared by its bits, and a computed one is zero already.
            is_nonzero = ~self._is_zero(node) if node.args else value != 0
            height, causes = _SUM, (node,)
        floor = value.like(self._info(node).tiny * height)
        is_lost = (abs(value) < floor) & is_nonzero
        if causes and not (node.loop and is_gradual(node)):
            floor = floor * self._jitter(causes).astype(node.dtype)
        return self._b.apply("where", is_lost.node, floor.apply("copysign", value).node, value.node)

    def _jitter(self, causes: Sequence[Node]) -> Value:
        """A hash from 1 to 2, so that two lifts cancel only where the true values would."""
        sizes = (abs(Value(self._b, cause)).node for cause in causes)
        words = [Value(self._b, word) for size in sizes for word in to_words(self._b, size)]
        return ((reduce(add, words) * _GOLDEN) >> 16).astype(FLOAT32) * 2.0**-16 + 1.5

    def _has_no_zero_factor(self, node: Node) -> Value:
        factors = (~self._is_zero(node.args[0])).astype(node.dtype)
        return ~self._is_zero(self._b.add(node.op, (factors.node,), node.shape, node.dtype))

    def _sum_of_factors(self, node: Node) -> Node:
        op = node.op
        if isinstance(op, Reduce):
            op = replace(op, identity=node.dtype.type(0))
        assert isinstance(op, Reduce | Cumulative)
        return self._b.add(replace(op, function=OPS["add"]), node.args, node.shape, node.dtype)

    def _is_truly_nonzero(self, node: Node) -> Value:
        """Whether these operands give NumPy a result other than zero, if it is small."""
        first, last = Value(self._b, node.args[0]), Value(self._b, node.args[-1])
        if node.applies(*EXPONENTIALS):
            logarithm = np.log2 if node.applies("exp2") else np.log
            return (first < -1) & (first > float(logarithm(self._info(node).smallest_subnormal)) - 1)
        if node.applies(*PRODUCTS):
            return ~(self._is_zero(first.node) | self._is_zero(last.node))
        return ~self._is_zero(first.node) & np.isfinite(first) & np.isfinite(last)

    def _scaled_up(self, node: Node) -> tuple[Node, float]:
        """A sum of products, times a scale that keeps those from vanishing which don't in NumPy."""
        args, scale = [*node.args], 2 / float(self._info(node).eps)
        first = [arg.dtype for arg in args].index(node.dtype)
        args[first] = (Value(self._b, args[first]) * scale).node
        return self._b.add(node.op, tuple(args), node.shape, node.dtype), scale

    def _is_zero(self, node: Node) -> Value:
        return abs(Value(self._b, node)) < float(self._info(node).tiny)

    def _info(self, node: Node) -> np.finfo:
        return np.finfo(node.dtype if self._doubles else FLOAT32)

    def differs(self, node: Node) -> Value:
        """By more than rounding."""
        own, twin = Value(self._b, node), Value(self._b, self.of[node])
        if node.dtype.kind != "f":
            return own != twin
        if not is_float(node):
            own, twin = own.astype(FLOAT32), twin.astype(FLOAT32)
        info = self._info(own.node)
        least, rounding = float(info.tiny) * self._difference, float(info.eps) ** 0.5
        # A lift may change the roundings of a whole wave, which shows most where that crosses zero.
        is_far = abs(twin - own) - self._amplitude(own) * rounding > least
        is_missing = abs(twin) - abs(own) / float(info.eps) > least
        return is_far | is_missing | (np.isfinite(twin) != np.isfinite(own))

    def _amplitude(self, value: Value) -> Value:
        size = self._b.apply("where", np.isfinite(value).node, abs(value).node, value.like(0).node)
        if not has_padding(size.shape):  # which may hold anything
            size = self._b.fold("maximum", size, range(len(size.shape)))
        return Value(self._b, size)
