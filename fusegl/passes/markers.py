"""Drops what a transformation leaves in a trace: its markers, and the nodes that it has built again."""

from fusegl.ir.graph import Graph, Node
from fusegl.ir.rewriter import Rewriter
from fusegl.passes.prune import live, prune


def without_markers(graph: Graph) -> Graph:
    def unmarked(b: Rewriter, node: Node) -> Node | None:
        return b.new[node.args[0]] if node.op.is_marker else None

    return prune(Rewriter().rewrite(graph, unmarked, live(graph)))
