"""Builds each node in its simplest form, and only once, by the rules in `rules/`.

Every rule holds for NaN, infinities and signed zeros too: `x * 0` and `x - x` stay.
"""

import numpy as np

from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Cast, Full, LoopEnd, Primitive, Stack
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Shape
from fusegl.passes.prune import live, prune
from fusegl.passes.rules import Proposal, rules_for
from fusegl.passes.rules.carries import without_constant_carries


def simplify(traced: Graph) -> Graph:
    """An equivalent graph in which every output is a computed node of its own."""
    nodes = live(traced)
    unchanged = {carry for carry, value in nexts_of(nodes).items() if value is carry}

    def first_value(b: Rewriter, node: Node) -> Node | None:
        return b.args(node)[0] if node in unchanged else None

    graph = _Simplifier().rewrite(traced, first_value if unchanged else None, nodes)
    taken: set[Node] = set()
    for position, node in enumerate(graph.outputs):
        if not node.args or node in taken:
            line = traced.outputs[position].line
            graph.outputs[position] = graph.add(Cast(), (node,), node.shape, node.dtype, line)
        taken.add(node)
    return prune(graph)


class _Simplifier(Rewriter):
    """What a rule builds comes through `add` too, so it is simplified in its turn."""

    def __init__(self) -> None:
        super().__init__()
        self._shared: dict[Proposal, Node] = {}

    def add(self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: np.dtype) -> Node:
        proposal = Proposal(op, args, shape, dtype)
        if 0 in shape:
            proposal = Proposal(Full(dtype.type(0)), (), shape, dtype)
        elif isinstance(op, Stack) and args[0].loop is not op.loop:  # each row is the same
            return self.broadcast_to(args[0], shape)
        elif isinstance(op, LoopEnd):
            reduced = without_constant_carries(proposal, op.loop)
            if isinstance(reduced, Node):
                return reduced
            proposal = reduced
        elif args:
            for rule in rules_for(type(op)):  # type: ignore[arg-type]
                if simpler := rule(self, proposal):
                    return simpler
        if (node := self._shared.get(proposal)) is None:
            node = self._shared[proposal] = self.graph.add(*proposal, self.line)
        return node
