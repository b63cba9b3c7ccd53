"""Hands LAPACK the small matrices that it does better than shaders. `fusion/lapack.py` decides."""

from fusegl.fusion.lapack import lapack_reason, time_of
from fusegl.ir.composites.linalg import LinearAlgebra
from fusegl.ir.graph import Graph, Node
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import Limits


def with_lapack(graph: Graph, limits: Limits) -> Graph:
    """The same graph if it gets none."""
    reasons = {
        node: lapack_reason(node, limits) for node in graph.nodes if isinstance(node.op, LinearAlgebra)
    }
    if not any(reasons.values()):
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        if not reasons.get(node):
            return None
        return node.op_as(LinearAlgebra).on_host(b, b.args(node), time_of(node), reasons[node])

    return Rewriter().rewrite(graph, rule)
