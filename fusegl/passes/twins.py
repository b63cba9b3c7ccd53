"""Has a program computed twice, to learn whether its underflows matter.

The device rounds them to zero, and the *twin* lifts them to a small normal number. NumPy's subnormals lie in
between, so where the two agree, it does too. Where they don't, a check fails.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

import networkx as nx
import numpy as np

from fusegl.errors import Underflow
from fusegl.fusion.growth import is_state, seeds
from fusegl.fusion.subnormals import is_float
from fusegl.ir.dtypes import BOOL, FLOAT32, INT32
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import axes
from fusegl.ir.loops import carries_needed, nexts_of
from fusegl.ir.primitives import CallNumber, Carry, Check, LoopEnd
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Bounded, has_padding
from fusegl.ir.value import Value
from fusegl.passes.lifts import Lifts

# In multiples of the least normal number. A difference has to be far above what many lifts add up to.
_WITH_LOOPS = 2.0**6, 2.0**66  # a lifted product, and a difference
_WITHOUT_LOOPS = 2.0**20, 2.0**50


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
            bad = _outside_padding(b, twins.differs(output)).node
            b.add(Check(Underflow, "a small value that later steps magnify"), (bad,), bad.shape, BOOL)
    return b.graph


def _outside_padding(b: Rewriter, found: Value) -> Value:
    shape = found.node.shape
    for coord, extent in zip(axes(shape), shape, strict=True):
        if isinstance(extent, Bounded):
            length = b.add(CallNumber(extent.number), (), (), INT32)
            found &= Value(b, b.compare("less", b.index(shape, coord), length))
    return found


def _reached(graph: Graph, sources: list[Node]) -> set[int]:
    """The ids of these and of all that depends on them, in this iteration or a later one."""
    dag = graph.to_networkx()
    dag.add_edges_from((value.id, carry.id) for carry, value in nexts_of(graph.nodes).items())
    return {each for layer in nx.bfs_layers(dag, [node.id for node in sources]) for each in layer}


class _Twins:
    def __init__(self, b: Rewriter, old: Graph, lifted: list[Node], doubles: bool) -> None:
        self._b, self._seeds = b, set(lifted)
        self._reached = _reached(old, lifted)
        numbers = (node.op.number for node in old.nodes if isinstance(node.op, Carry))
        has_loops = any(node.loop for node in old.nodes)
        product, self._difference = _WITH_LOOPS if has_loops else _WITHOUT_LOOPS
        self._lifts = Lifts(b, product, doubles)
        self._free_numbers = count(max(numbers, default=0) + 1)
        self.of: dict[Node, Node] = {}  # the twins of the new nodes

    def rule(self, b: Rewriter, old: Node) -> Node:
        """A twin follows its node at once, as a loop's whole body has to come before its ends."""
        node = b.copy(old)
        if old.id in self._reached and old.op.has_values:
            twin = self._copy(node)
            self.of[node] = self._lifts.lifted(twin) if old in self._seeds else twin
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

    def differs(self, node: Node) -> Value:
        """By more than rounding."""
        own, twin = Value(self._b, node), Value(self._b, self.of[node])
        if node.dtype.kind != "f":
            return own != twin
        if not is_float(node):
            own, twin = own.astype(FLOAT32), twin.astype(FLOAT32)
        info = self._lifts.info(own.node)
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
