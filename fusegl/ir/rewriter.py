"""The one way in which a pass makes a new graph from an old one."""

from collections.abc import Callable, Iterable

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Graph, Node

# Given an old node, it builds what takes its place. None leaves the node as it is.
Rule = Callable[["Rewriter", Node], Node | None]


class Rewriter(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.new: dict[Node, Node] = {}  # what has become of each old node so far

    def args(self, old: Node) -> tuple[Node, ...]:
        return tuple(map(self.new.__getitem__, old.args))

    def copy(self, old: Node) -> Node:
        return self.add(old.op, self.args(old), old.shape, old.dtype)

    def composite_of(self, old: Graph, node: Node) -> Node | None:
        """The one that reports credit with whatever is built for an old node."""
        return old.part_of.get(node)

    def rewrite(self, old: Graph, rule: Rule | None = None, nodes: Iterable[Node] | None = None) -> Graph:
        """Goes through `nodes` in order, by default all. A rule may put later ones in `new` too."""
        for node in old.nodes if nodes is None else nodes:
            self.line = node.line
            if node in self.new:
                continue
            start = len(self.graph.nodes)
            self.new[node] = (rule and rule(self, node)) or self.copy(node)
            if composite := self.composite_of(old, node):
                self.graph.part_of |= dict.fromkeys(self.graph.nodes[start:], composite)
        self.graph.outputs = [self.new[node] for node in old.outputs]
        self.graph.succeed(old, self.new)
        return self.graph
