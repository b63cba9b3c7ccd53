"""Drops the nodes that no result and no check depends on."""

from fusegl.ir.graph import Graph, Node
from fusegl.ir.rewriter import Rewriter


def prune(graph: Graph) -> Graph:
    """The same graph if it has none."""
    nodes = live(graph)
    return graph if len(nodes) == len(graph.nodes) else Rewriter().rewrite(graph, nodes=nodes)


def live(graph: Graph) -> list[Node]:
    return graph.leading_to([*graph.outputs, *graph.checks])
